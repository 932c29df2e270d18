"""Size limits for checkpoints, and which files a checkpoint leaves out to stay within them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

MAX_FILE_BYTES = 10 << 20
# Limits for one checkpoint, counting only files that the repository has no copy of.
MAX_NEW_FILES, MAX_NEW_BYTES = 5000, 100 << 20
# The limit for the checkpoints of all projects together.
MAX_TOTAL_BYTES = 2 << 30
KEEP_SECONDS = 14 * 86400


def is_over_limits(sizes: Collection[int]) -> bool:
    return len(sizes) > MAX_NEW_FILES or sum(sizes) > MAX_NEW_BYTES


def left_out(
    sizes: Mapping[str, int], tracked: Collection[str], in_lfs: Iterable[str]
) -> dict[str, list[str]]:
    """Returns the files to leave out, grouped by their top untracked folder or their own path.

    The largest untracked folders are dropped first and whole, so that an unignored node_modules
    does not push out a source file beside it.
    """
    has_a_copy = set(tracked).difference(in_lfs)
    tracked_folders = {folder for path in tracked for folder in _folders_of(path)}
    groups = defaultdict(list)
    for path in sizes.keys() - has_a_copy:
        untracked = (folder for folder in _folders_of(path) if folder not in tracked_folders)
        groups[next(untracked, path)].append(path)
    weights = {group: sum(sizes[path] for path in paths) for group, paths in groups.items()}
    files, total, dropped = sum(map(len, groups.values())), sum(weights.values()), {}

    def share(group: str) -> tuple[float, str]:
        return max(len(groups[group]) / MAX_NEW_FILES, weights[group] / MAX_NEW_BYTES), group

    for group in sorted(groups, key=share, reverse=True):
        if files <= MAX_NEW_FILES and total <= MAX_NEW_BYTES:
            break
        dropped[group] = groups[group]
        files, total = files - len(groups[group]), total - weights[group]
    return dropped


def is_within(path: str, places: Collection[str]) -> bool:
    return path in places or any(folder in places for folder in _folders_of(path))


def _folders_of(path: str) -> Iterator[str]:
    """Yields the path's parent folders, outermost first."""
    end = path.find("/")
    while end > 0:
        yield path[:end]
        end = path.find("/", end + 1)
