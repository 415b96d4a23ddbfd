"""Which pool size is best? (thesis figures 4.9 and 4.12, tables 4.1 to 4.3)

A larger pool both shortens the signal faster and ignores more of its timing. The controls, with
strides in place of pools, do only the first.

jaxaudio study pool_size DATA --workdir=DIR
"""

from typing import Any

from jaxaudio.studies import Cell, Claim, Figure, Setting, Study

# With these pools, the thesis's best networks were so deep.
_THESIS_DEPTH = {2: 17, 4: 13, 8: 14, 16: 10, 32: 9, 64: 6}


def sweep(
    setting: Setting, arm: str, pool: int, *, strided: bool = False, **tags: Any
) -> list[Cell]:
    changes = {"model.pool": pool} | ({"model.strided": True} if strided else {})
    laptop = {2: (0,), 4: (-1, 0)}.get(pool, (0, 1))  # A small pool makes each block costly.
    return setting.sweep(arm, changes, laptop=laptop, at_least=_THESIS_DEPTH[pool], **tags)


def pooled(setting: Setting) -> list[Cell]:
    pools = list(_THESIS_DEPTH) if setting.full else [2, 4, 8, 16]
    return [cell for pool in pools for cell in sweep(setting, f"Pool {pool}", pool)]


def get_study(setting: Setting) -> Study:
    cells = pooled(setting)
    for stride in [2, 4, 8, 16] if setting.full else [4, 8]:
        cells += sweep(setting, f"Stride {stride}", stride, strided=True)
    figures = [
        Figure("lines", "Accuracy by depth, for each pool and stride", "model.depth"),
        Figure("lines", "Time by depth", "model.depth", "train_seconds"),
    ]
    claims = [
        Claim("Pools of 8 beat those of 4", "Pool 8", "Pool 4"),
        Claim("Pools of 8 beat those of 2", "Pool 8", "Pool 2"),
        Claim("Pools beat strides", "Pool 8", "Stride 8"),
    ]
    return Study("Which pool size is best?", cells, figures, claims=claims)
