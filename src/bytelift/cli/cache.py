"""Show or empty the disk cache of compiled code."""

from bytelift.backends import cache
from bytelift.cli.errors import CommandError
from bytelift.cli.terminal import Parser, show


def main(arguments: list[str]) -> None:
    parser = Parser("cache", __doc__)
    parser.add_argument("action", choices=("info", "clear"), help="clear deletes only bytelift's own entries")
    action = parser.parse_args(arguments).action
    try:
        text = _info() if action == "info" else f"entries removed: {cache.clear()}"
    except OSError as error:
        raise CommandError(f"cannot use {error.filename}: {error.strerror}") from None
    show(text)


def _info() -> str:
    folder, sizes = cache.folder(), cache.entries().values()
    lines = [
        f"folder: {folder}",
        f"entries: {len(sizes)}",
        f"size: {sum(sizes) / 2**20:.1f} of {cache.SIZE_LIMIT >> 20} MiB",
    ]
    if folder.exists() and not folder.is_dir():
        lines.append("not in use: it is not a folder")
    elif folder.exists() and not cache.is_private(folder.stat()):
        lines.append("not in use: the folder must belong to you, and nobody else may write to it")
    return "\n".join(lines)
