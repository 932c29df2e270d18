"""Which files a checkpoint leaves out."""

from petbridge.core.checkpoints import MAX_NEW_BYTES, MAX_NEW_FILES, is_within, left_out


def test_the_folder_that_is_furthest_over_a_limit_goes_and_smaller_ones_stay():
    source = {"src/new.py": 10, "zz/notes": 10}
    many = {f"src/deps/{number}/index.js": 1 for number in range(MAX_NEW_FILES - 1)}
    assert [*left_out(source | many, ["src/old.py"], [])] == ["src/deps"]
    large = {"data/big": MAX_NEW_BYTES}
    assert [*left_out(source | large, [], [])] == ["data"]


def test_exactly_the_limit_is_kept_and_a_tracked_file_counts_only_if_it_is_in_lfs():
    assert left_out({"new": MAX_NEW_BYTES, "old": 1}, ["old"], []) == {}
    assert [*left_out({"new": 1, "old": MAX_NEW_BYTES}, ["old"], ["old"])] == ["old"]


def test_a_path_is_within_each_of_its_folders_and_no_other():
    places = [
        place for place in ("a", "a/b", "a/b/c", "a/bc", "b") if is_within("a/b/c/d", {place})
    ]
    assert places == ["a", "a/b", "a/b/c"]
