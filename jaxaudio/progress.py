"""Progress bars: lively on a terminal, and a line a minute in a log."""

import sys

import tqdm

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LINE = "{desc} {percentage:3.0f}%: {elapsed} gone, {remaining} left\n"
_LOG_INTERVAL_S = 60


def bar(title: str, total: int, done: int = 0) -> tqdm.tqdm:
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        return tqdm.tqdm(desc=title, total=total or 1, initial=done, bar_format=_BAR)
    return _Lines(
        desc=title, total=total or 1, initial=done, mininterval=_LOG_INTERVAL_S, miniters=0
    )


class _Lines(tqdm.tqdm):
    def display(self, *_: object, **__: object) -> None:
        self.fp.write(self.format_meter(**self.format_dict | {"bar_format": _LINE}))

    def close(self) -> None:
        self.disable = True
