"""Assigning pictures to train, val and test so that none can leak from one to another."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from stylecore.samples import SPLITS, Split

TOP_UP_FROM = 10
_AT_LEAST = 2


class Splittable(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def domains(self) -> tuple[str, ...]: ...
    @property
    def source_splits(self) -> frozenset[Split]: ...


@dataclass(frozen=True)
class Earlier:
    """Where an earlier version of the dataset had a picture, and what its source said then."""

    split: Split
    source_splits: frozenset[Split]


def assign_splits(pictures: Sequence[Splittable], earlier: Mapping[str, Earlier]) -> dict[str, Split]:
    """Each picture's split, by key. The result does not depend on the pictures' order."""
    stated = {p.key: next(iter(p.source_splits)) for p in pictures if len(p.source_splits) == 1}
    members: dict[str, list[Splittable]] = defaultdict(list)
    for picture in sorted(pictures, key=lambda picture: picture.key):
        for domain in picture.domains:
            members[domain].append(picture)
    # A source's val serves as its test where it has no test.
    if not any("test" in picture.source_splits for picture in pictures):
        stated = {key: "test" if split == "val" else split for key, split in stated.items()}
    given = {domain: {stated.get(p.key) for p in group} for domain, group in members.items()}
    overall = set[Split | None](stated.values())

    splits: dict[str, Split] = {}
    choices: dict[str, set[Split]] = {}
    for picture in pictures:
        key, before = picture.key, earlier.get(picture.key)
        # Only moving a file to another of the source's own splits moves a picture that was ingested before.
        if before and (key not in stated or before.source_splits == picture.source_splits):
            splits[key] = before.split
        elif stated.get(key, "train") != "train":
            splits[key] = stated[key]
        else:
            # What the source has is judged over all of a picture's domains: a rare one may lack a split.
            present = set().union(*(given[domain] for domain in picture.domains)) or overall
            choices[key] = {"train", *(split for split in SPLITS if key not in stated or split not in present)}
            drawn = _drawn(key)
            splits[key] = drawn if drawn in choices[key] else "train"
    _top_up(members, splits, choices)
    return splits


def _drawn(key: str) -> Split:
    """A tenth each for val and test. The key's end is used, since its start orders the pictures."""
    tenth = int(key[-8:], 16) % 10
    return "test" if tenth == 0 else "val" if tenth == 1 else "train"


def _top_up(
    members: Mapping[str, Sequence[Splittable]], splits: dict[str, Split], choices: Mapping[str, set[Split]]
) -> None:
    """Moves undecided pictures to splits that are short. Only train may leave another split short."""
    counts = Counter((domain, splits[p.key]) for domain, group in members.items() for p in group)

    def surplus(domain: str, split: Split) -> int:
        wanted = split == "train" or len(members[domain]) >= TOP_UP_FROM
        return counts[domain, split] - (_AT_LEAST if wanted else 0)

    for domain in sorted(members, key=lambda domain: (len(members[domain]), domain)):
        for split in SPLITS:
            for picture in members[domain]:
                if surplus(domain, split) >= 0:
                    break
                now = splits[picture.key]
                spare = split == "train" or all(surplus(other, now) > 0 for other in picture.domains)
                if spare and split != now and split in choices.get(picture.key, ()):
                    splits[picture.key] = split
                    for other in picture.domains:
                        counts[other, now] -= 1
                        counts[other, split] += 1
