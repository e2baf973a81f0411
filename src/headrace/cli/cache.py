"""`headrace cache`: shows or empties the disk cache."""

import shutil

from headrace.runtime import cache, zig
from headrace.runtime.folders import cache_folder


def run(action: str | None) -> None:
    if (home := cache_folder()) is None:
        raise OSError("the cache's folder cannot be used; set HEADRACE_CACHE_DIR to one of yours")
    sizes = cache.sizes(home)
    entries = "1 entry" if len(sizes) == 1 else f"{len(sizes)} entries"
    amount = f"{entries}, {sum(sizes.values()) / 2**20:.1f} MiB"
    if action == "clear":
        for path in sizes:
            path.unlink(missing_ok=True)
        shutil.rmtree(zig.libraries_folder(home), ignore_errors=True)
        print(f"{home}\nremoved {amount}")
    else:
        print(f"{home}\n{amount} of at most {(cache.MAX_BYTES + cache.MAX_RECORD_BYTES) >> 20} MiB")
