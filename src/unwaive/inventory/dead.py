"""How far a missing test shows that its waiver is dead."""

from collections.abc import Mapping, Sequence

from unwaive import ids
from unwaive.discovery.answer import Answer, Existence, exists, unknown
from unwaive.lists.document import ListFile
from unwaive.lists.formats.strangers import has_words_after_id
from unwaive.lists.waiver import MarkPlace, Waiver
from unwaive.project.project import Project
from unwaive.util.git import Repository

_MAX_PATHS = 200


def qualified(waiver: Waiver, answer: Answer) -> Answer:
    """The answer about a name, as it bears on this waiver."""
    if answer.existence is not Existence.MISSING:
        return answer
    place = waiver.mark.place if waiver.mark else None
    if place is MarkPlace.COLLECT_IGNORE and not answer.is_file_missing:
        return exists()  # Its tests are missing because of this very entry.
    if place is MarkPlace.DESELECT and _starts_another(waiver, answer):
        return unknown("--deselect also takes the start of an id")
    if waiver.condition and not waiver.mark:
        return unknown(f"it is not here, but may be where `{waiver.condition}` holds")
    return answer


def _starts_another(waiver: Waiver, answer: Answer) -> bool:
    is_cut_short = "[" in waiver.test and not waiver.test.endswith("]")
    return is_cut_short or any(other.startswith(waiver.test) for other in answer.suggestions)


def is_foreign(project: Project, document: ListFile) -> bool:
    """Whether none of the folders that the list names is here, or ever was."""
    files = {project.tests.file_of(waiver.test) for waiver in document.waivers}
    if not files or any(project.tree.names(file.parent) is not None for file in files):
        return False
    return not _were_in_git(project, document.waivers)


def surely_dead(
    project: Project, document: ListFile, answers: Mapping[Waiver, Answer]
) -> list[Waiver]:
    """The entries that switch nothing off, for any reader of the list.

    Where no file of a list is there, the test root is more likely wrong than every line.
    """
    troubled = {problem.line for problem in document.problems}
    checked = [waiver for waiver in document.waivers if waiver in answers]
    has_a_file = any(not answers[waiver].is_file_missing for waiver in checked)
    dead = []
    for waiver in checked:
        answer = answers[waiver]
        if answer.existence is not Existence.MISSING or waiver.line in troubled:
            continue
        if _may_serve_another_reader(document, waiver, answer):
            continue
        is_gone = has_a_file and not _is_in_empty_folder(project, waiver)
        if not answer.is_file_missing or is_gone or _were_in_git(project, [waiver]):
            dead.append(waiver)
    return dead


def _may_serve_another_reader(document: ListFile, waiver: Waiver, answer: Answer) -> bool:
    """Other programs take a name without its file, the start of an id, or words behind one."""
    if document.format.holds_markers:
        return False
    is_bare_name = not ids.path_of(waiver.test).endswith(".py") and bool(answer.suggestions)
    if is_bare_name or has_words_after_id(waiver):
        return True
    if document.format.is_by_line:
        return False
    ending = "::" + waiver.test.partition("::")[2]
    lacks_class = any(other.endswith(ending) for other in answer.suggestions)
    return lacks_class or _starts_another(waiver, answer)


def _is_in_empty_folder(project: Project, waiver: Waiver) -> bool:
    """That is how git leaves a submodule that is not checked out."""
    listings = map(project.tree.names, project.tests.file_of(waiver.test).parents)
    return next(names for names in listings if names is not None) == []


def _were_in_git(project: Project, waivers: Sequence[Waiver]) -> bool:
    """Whether any commit had one of their files."""
    repository = Repository.around(project.test_root)
    paths = sorted({ids.path_of(waiver.test) for waiver in waivers})[:_MAX_PATHS]
    literals = [f":(literal){project.tests.file_of(path)}" for path in paths]
    return bool(repository and repository.ask("log", "-1", "--format=%H", "--", *literals))
