"""`tenorite cache`: shows the disk cache, and clears it."""

from argparse import Namespace

from tenorite.cache import store
from tenorite.errors import DriverError
from tenorite.tuning import results


def run(options: Namespace) -> int:
    try:
        if options.action == "clear":
            store.clear()
            if options.tuning:
                store.clear(results.folder())
    except OSError as error:
        raise DriverError(f"cannot remove {error.filename}: {error.strerror}") from None
    compiled = list(store.files())
    suffixes = [path.suffix for path, _ in compiled]
    size = sum(store.size_on_disk(status) for _, status in compiled)
    print(f"folder:          {store.root()}")
    print(f"kernels:         {suffixes.count('.kernel')}")
    print(f"simulator code:  {suffixes.count('.object')}")
    limit = f" of {store.max_size() >> 20}" if store.max_size() else "; the cache is switched off"
    print(f"size:            {size / 2**20:.1f} MB{limit}")
    print(f"tuning results:  {len(list(store.files(results.folder())))}")
    return 0
