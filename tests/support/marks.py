"""The marks of a file that stands in no project."""

from pathlib import Path

from unwaive.marks.meanings import Meanings
from unwaive.marks.scan import scan
from unwaive.marks.scopes import Modules
from unwaive.source.ini import Ini
from unwaive.util.tree import Tree


def marks_in(data):
    path = Path("/nowhere/test_a.py")
    meanings = Meanings(Modules(Tree(), path.parent, ()), {})
    return scan(data, path, path.name, meanings, Ini(), is_collected=True).waivers
