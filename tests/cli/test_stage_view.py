"""The stage view's page, tested in a real browser."""

import re

import pytest
from toolchain import chromium, cli, compiled, program

import tenorite as tn
from tenorite import pipeline
from tenorite.toolkit import programs

HOSTILE = """</script><img src=x onerror="document.title='hacked'"> &amp; <!--"""
SOURCE = f"""import math
import tenorite as tn

PASSWORD = "not for the page"

def root(x):
    return math.sqrt(x)

@tn.kernel
def kernel(x: tn.Array[tn.f32], out: tn.Array[tn.i32]):
    i = tn.thread_idx.x  # {HOSTILE}
    x[i] = root(x[i])
    tn.barrier()
    print('''{HOSTILE}''')
"""
STAGES = [*(stage.name for stage in pipeline.STAGES), "sass"]


@pytest.fixture(scope="module")
def browser():
    path = chromium()
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def tab(browser):
    tab, problems = browser.new_page(), []
    tab.set_default_timeout(20_000)
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda request: request.is_navigation_request() or problems.append(request))
    yield tab
    tab.close()
    assert problems == []


@pytest.fixture(scope="module")
def source_file(tmp_path_factory):
    program("nvdisasm")
    source = tmp_path_factory.mktemp("view") / '<b onclick="x">&.py'
    source.write_text(SOURCE)
    assert cli("pipeline", source, "--html", source.with_name("out.html")) == (0, "", "")
    return source


@pytest.fixture
def page(tab, source_file):
    tab.goto(source_file.with_name("out.html").as_uri())
    return tab


def marked(page, stage, kind="own"):
    return "\n".join(page.locator(f'section[data-stage="{stage}"] .{kind}').all_text_contents())


def test_a_line_marks_what_it_became_in_every_stage(page):
    page.click('[data-line="13"]')
    became = ["mir.barrier"] * 3 + ["nvvm.barrier", "barrier", "barrier", "bar.sync", "BAR.SYNC"]
    for stage, word in zip(STAGES, became, strict=True):
        assert word in marked(page, stage) and "sqrt" not in marked(page, stage)
    page.click('[data-line="7"]')
    assert "sqrt.rn.f32" in marked(page, "ptx") and "bar.sync" not in marked(page, "ptx")
    assert "MUFU" in marked(page, "sass")


def test_a_call_marks_its_helper_too(page):
    page.click('[data-line="12"]')
    assert "st.global" in marked(page, "ptx") and "sqrt" in marked(page, "ptx", "called")


def test_an_instruction_leads_back_to_its_line(page):
    page.locator('section[data-stage="ptx"]').get_by_text("sqrt.rn.f32").click()
    assert page.locator("#source .own").get_attribute("data-line") == "7"
    assert page.locator("#source .called").get_attribute("data-line") == "12"


def test_the_keys_and_the_toggles(page):
    page.click('[data-line="12"]')
    page.keyboard.press("ArrowDown")
    assert page.locator("#source .own").get_attribute("data-line") == "13"
    stage = page.locator('section[data-stage="llvm-ir"]')
    assert not stage.is_visible()
    page.click('button[data-stage="llvm-ir"]')
    pane, line = stage.locator(".code").bounding_box(), stage.locator(".own").first.bounding_box()
    assert pane["y"] <= line["y"] <= pane["y"] + pane["height"]
    page.keyboard.press("Escape")
    assert page.locator(".own").count() == 0


def test_the_figures_are_those_of_the_real_kernel(page, source_file):
    report = programs.assemble(compiled(source_file), "sm_80").reports["kernel"]
    header = page.locator("header").inner_text()
    assert f"{report.registers} registers" in header and "0 B spilled" in header
    assert re.findall(r"([\w-]+) \d+\.\d ms", header) == STAGES
    shown = page.locator('section[data-stage="opt"] .code > div').all_text_contents()
    assert shown == compiled(source_file, "--emit", "opt", "--no-locations").splitlines()


def test_source_text_stays_text(page, source_file):
    assert page.locator('[data-line="11"]').text_content().endswith(HOSTILE)
    assert page.locator("h3").text_content() == source_file.name
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.title() == "kernel · Tenorite"
    assert "not for the page" not in page.content()
    assert page.locator("#source .keyword").first.text_content() == "def"


def test_in_a_notebook(tab):
    from IPython.core.formatters import DisplayFormatter

    shown = DisplayFormatter().format(tn.compile(tn.from_source(SOURCE).kernel))[0]["text/html"]
    tab.set_content(f"<style>div {{ display: none }}</style>{shown}{shown}")
    first, second = (tab.frame_locator("iframe").nth(index) for index in (0, 1))
    first.locator('[data-line="13"]').click()
    assert "bar.sync" in marked(first, "ptx") and marked(second, "ptx") == ""


def test_spills_are_shown():
    @tn.kernel(max_registers=24)
    def crowded(a: tn.Array[tn.f64]):
        values = tn.local(24, tn.f64)
        for n in tn.unroll(range(24)):
            values[n] = a[n]
        tn.barrier()
        for n in tn.unroll(range(24)):
            a[n] = values[n] * values[23 - n]

    assert program("ptxas") and re.search(r">[1-9]\d+ B spilled", tn.compile(crowded).html)


@pytest.mark.parametrize("tool", ["ptxas", "nvdisasm"])
def test_a_missing_tool_is_named(tool, source_file, monkeypatch):
    find = programs.find
    monkeypatch.setattr(programs, "find", lambda name: None if name == tool else find(name))
    html = cli("pipeline", source_file, "--html", "-").out
    assert programs.INSTALL_COMMANDS[tool] in html and 'data-stage="sass"' not in html
    assert (" registers" in html) == (tool == "nvdisasm")


def test_ir_whose_source_is_gone(tmp_path):
    (source := tmp_path / "gone.py").write_text(SOURCE)
    ir = compiled(source, "--emit", "llvm").replace("gone.py", "absent.py")
    (file := tmp_path / "k.mlir").write_text(ir)
    html = cli("pipeline", file, "--html", "-").out
    assert "(cannot be read)" in html and 'data-stage="mir"' not in html
