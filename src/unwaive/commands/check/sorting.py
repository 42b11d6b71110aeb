"""Whether a project keeps a list sorted."""

from pathlib import Path

from unwaive.project.project import Project
from unwaive.util import cache

# The pre-commit hooks that sort.
_OWN_HOOK = "unwaive-fmt"
_GENERAL_HOOK = "file-contents-sorter"


def is_kept_sorted(project: Project, path: Path) -> bool:
    """Whether the setting says so, or else a pre-commit hook sorts the list."""
    if project.settings.check.sorted is not None:
        return project.settings.check.sorted
    data = project.tree.read(project.root / ".pre-commit-config.yaml") or b""
    config = data.decode(errors="replace")
    if _OWN_HOOK not in config and _GENERAL_HOOK not in config:
        return False
    # Importing the YAML parser would add over a twentieth to a warm check, so the answer is kept.
    folder = project.state.cache_folder()
    cache_file = folder and folder / f"pre-commit-{cache.digest(bytes(path))}"
    stem = path.stem
    key = (config, stem)
    is_sorted: bool | None = cache.load(cache_file, key)
    if is_sorted is None:
        is_sorted = any(_sorts_list(hook, stem) for hook in _pre_commit_hooks(config))
        cache.save(cache_file, key, is_sorted)
    return is_sorted


def _pre_commit_hooks(config: str) -> list[dict[str, object]]:
    """The hooks in pre-commit's settings. A broken file has none."""
    from unwaive.util import yamltext

    try:
        settings = yamltext.load(config)
    except yamltext.BadYaml:
        return []
    hooks = []
    for repository in _mappings_under("repos", settings):
        hooks += _mappings_under("hooks", repository)
    return hooks


def _mappings_under(key: str, parent: object) -> list[dict[str, object]]:
    """The mappings in the list `parent[key]`, passing over all that has another shape."""
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict)]


def _sorts_list(hook: dict[str, object], stem: str) -> bool:
    """Whether a hook sorts the list. The general one must mention its name, less the suffix."""
    if hook.get("id") == _GENERAL_HOOK:
        return any(stem in str(value) for key, value in hook.items() if key != "id")
    return hook.get("id") == _OWN_HOOK
