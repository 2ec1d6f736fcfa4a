import hashlib
from collections import Counter
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from stylecore.datasets.splits import Earlier, assign_splits


@dataclass(frozen=True)
class Item:
    key: str
    domains: tuple
    source_splits: frozenset


def items(numbers, domains=("a",), *splits):
    return [Item(hashlib.sha256(str(n).encode()).hexdigest()[:24], domains, frozenset(splits)) for n in numbers]


def counts(group, splits):
    return Counter(splits[item.key] for item in group)


def remembered(group, splits):
    return {item.key: Earlier(splits[item.key], item.source_splits) for item in group}


def test_a_tenth_each():
    group = items(range(5000))
    found = counts(group, assign_splits(group, {}))
    assert 430 < found["val"] < 570
    assert 430 < found["test"] < 570


@given(st.integers(0, 10**6), st.integers(10, 30), st.sampled_from([(), ("train",), ("train", "test")]))
def test_ten_pictures_give_two_in_each_split(start, count, stated):
    group = items(range(start, start + count), ("a",), *stated)
    splits = assign_splits(group, {})
    assert min(counts(group, splits)[split] for split in ("train", "val", "test")) >= 2
    assert assign_splits(group[::-1], {}) == splits


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_a_tiny_domain_can_still_train(start, count):
    group = items(range(start, start + count))
    assert counts(group, assign_splits(group + items(range(-20, 0), ("a",), "test"), {}))["train"] >= min(count, 2)


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 25), st.sampled_from([(), ("train",), ("test",)]))
def test_a_picture_keeps_its_split_when_files_are_added(start, old, new, stated):
    first = items(range(start, start + old), ("a",), "train")
    before = assign_splits(first, {})
    added = items(range(start + old, start + old + new), ("a",), *stated)
    after = assign_splits(first + added, remembered(first, before))
    assert before.items() <= after.items()


def test_moving_a_file_to_the_sources_test_split_moves_it():
    first = items(range(20), ("a",), "train")
    moved = items(range(20), ("a",), "test")
    assert set(assign_splits(moved, remembered(first, assign_splits(first, {}))).values()) == {"test"}


def test_the_sources_splits_are_kept():
    groups = {
        split: items(range(100 * n, 100 * n + 50), ("a",), split) for n, split in enumerate(["train", "val", "test"])
    }
    splits = assign_splits([item for group in groups.values() for item in group], {})
    assert all(counts(group, splits) == {split: 50} for split, group in groups.items())


def test_val_serves_as_test_and_a_new_val_is_cut():
    train, val = items(range(100), ("a",), "train"), items(range(100, 120), ("a",), "val")
    splits = assign_splits(train + val, {})
    assert counts(val, splits) == {"test": 20}
    assert set(counts(train, splits)) == {"train", "val"}


def test_overlapping_domains_are_all_topped_up():
    group = items(range(6), ("a",)) + items(range(6, 12), ("a", "b")) + items(range(12, 18), ("b",))
    splits = assign_splits(group, {})
    for domain in "ab":
        found = counts([item for item in group if domain in item.domains], splits)
        assert min(found["train"], found["val"], found["test"]) >= 2
