"""Writes the page. All text is escaped, and its policy lets no other script run or load."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from pathlib import PurePath

from tenorite.view import highlighting
from tenorite.view.sources import Excerpt, excerpts
from tenorite.view.trace import Listing, Trace

Ids = dict[tuple[str, int], int]
"""Of the source lines that became something."""

_OPEN_AT_FIRST = "opt", "ptx", "sass"


def page(trace: Trace) -> str:
    lines = (line for listing in trace.listings for line in listing.lines)
    places = [*dict.fromkeys(each for line in lines for each in reversed(line.places))]
    ids = {key: at for at, key in enumerate(dict.fromkeys((x.file, x.line) for x in places))}
    style, script = (
        files(__package__).joinpath(f"page.{x}").read_text("utf-8") for x in ("css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    title = escape(", ".join(trace.shared))
    sources = "".join(_source(each, ids) for each in excerpts(places))
    text = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; \
script-src 'sha256-{digest}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Tenorite</title>
<style>{style}</style>
</head>
<body>
<header>
<div id="kernels">{"".join(_kernels(trace))}</div>
<nav aria-label="Stages">{"".join(map(_toggle, trace.listings))}</nav>
{"".join(f'<p class="note">{escape(each)}</p>' for each in trace.notes)}
</header>
<main>
<section id="source"><h2>source <small>choose a line, or use ↑ and ↓</small></h2>
<div class="code" tabindex="0">{sources}</div></section>
<div id="stages">{"".join(_stage(each, ids) for each in trace.listings)}</div>
</main>
<script>{script}</script>
</body>
</html>
"""
    return text.encode(errors="replace").decode()


def framed(whole: str) -> str:
    """For a notebook: it cannot reach the page around it, nor that page's styles reach it."""
    look = "width: 100%; height: 640px; border: 1px solid #8884; resize: vertical"
    return f'<iframe sandbox="allow-scripts" style="{look}" srcdoc="{escape(whole)}"></iframe>'


def _kernels(trace: Trace) -> Iterator[str]:
    for name, shared in trace.shared.items():
        facts = [trace.target]
        if report := trace.reports.get(name):
            facts += f"{report.registers} registers", f"{report.spills or 0} B spilled"
            facts.append(f"{report.local or 0} B of stack")
        facts.append(f"{shared} B shared")
        listed = "".join(f"<span>{escape(each)}</span>" for each in facts)
        yield f'<p class="kernel"><b>{escape(name)}</b>{listed}</p>'


def _toggle(listing: Listing) -> str:
    pressed = str(listing.name in _OPEN_AT_FIRST).lower()
    return (
        f'<button data-stage="{listing.name}" aria-pressed="{pressed}">{listing.name} '
        f"<small>{1e3 * listing.seconds:.1f} ms</small><output></output></button>"
    )


def _highlighted(lines: Sequence[str], suffix: str) -> list[str]:
    done = [""]
    for kind, text in highlighting.tokens("\n".join(lines), suffix):
        for at, part in enumerate(text.split("\n")):
            done += [""] * (at > 0)
            safe = escape(part, quote=False)
            done[-1] += f'<i class="{kind}">{safe}</i>' if kind and part else safe
    return done


def _source(excerpt: Excerpt, ids: Ids) -> str:
    path = PurePath(excerpt.file)
    suffix = ".mlir" if path.suffix == ".mlir" else ".py"
    lines = _highlighted([each.rstrip("\r\n") for each in excerpt.lines], suffix)
    rows = [f'<h3 title="{escape(excerpt.file)}">{escape(path.name)}</h3>']
    for before, number in zip([None, *excerpt.shown], excerpt.shown, strict=False):
        rows += ["<hr>"] * (before not in (None, number - 1))
        known = ids.get((excerpt.file, number))
        own = "" if known is None else f' data-id="{known}"'
        is_there = 0 < number <= len(excerpt.lines)
        text = lines[number - 1] if is_there else '<i class="comment">(cannot be read)</i>'
        rows.append(f'<div data-line="{number}"{own}>{text}</div>')
    return "".join(rows)


def _stage(listing: Listing, ids: Ids) -> str:
    rows = []
    texts = _highlighted([each.text for each in listing.lines], listing.suffix)
    for line, text in zip(listing.lines, texts, strict=False):
        origins = " ".join(str(ids[each.file, each.line]) for each in line.places)
        rows.append(f'<div data-from="{origins}">{text}</div>' if origins else f"<div>{text}</div>")
    hidden = "" if listing.name in _OPEN_AT_FIRST else " hidden"
    return (
        f'<section data-stage="{listing.name}"{hidden}><h2>{listing.name} '
        f"<small>{len(rows)} lines</small></h2>"
        f'<div class="code" tabindex="0">{"".join(rows)}</div></section>'
    )
