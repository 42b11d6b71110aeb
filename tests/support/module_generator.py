"""Random test modules that use pytest's ways of making ids, the knowable and the unknowable."""

import random

HELPERS = """
import enum, functools, os, pytest

SIZES = [1, 2, 3]
NAMES = ("a", "b-c")
REGISTRY = []

def register(value):
    REGISTRY.append(value)
    return value

register("r1")

class Colour(enum.Enum):
    RED = 1
    BLUE = 2

class Thing:
    def __init__(self, size): self.size = size

def labelled(names, values):
    return pytest.mark.parametrize(names, values, ids=[f"{names}={value}" for value in values])

def wrapping(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs): return function(*args, **kwargs)
    return wrapper

def machine(): return os.environ.get("NO_SUCH_VARIABLE", "a")

class Base:
    @pytest.mark.parametrize("inherited", SIZES[:2])
    def test_inherited(self, inherited): pass
"""

CONFTEST = """
import pytest

@pytest.fixture(params=["p", "q"])
def one(): pass
@pytest.fixture(params=[1, 1, (2,)], scope="module")
def two(): pass
@pytest.fixture
def both(one, two): pass
@pytest.fixture(params=[0, 1], ids=lambda value: f"n{value}", name="named")
def unnamed(): pass
@pytest.fixture
def nested(named): pass

def pytest_generate_tests(metafunc):
    if "hooked" in metafunc.fixturenames:
        metafunc.parametrize("hooked", ["h1", "h2"])
"""

HEADER = """
import collections, enum, functools, itertools, os, re, sys, unittest
from unittest import mock
import pytest
from helpers import SIZES, NAMES, REGISTRY, Base, Colour, Thing, labelled, machine, wrapping
LOCAL = [1, "x"]
"""

VALUES = [
    *[
        "1",
        "1",
        "10",
        "-1",
        "2.5",
        "1e100",
        "True",
        "None",
        "1j",
        "'a'",
        "'a'",
        "'a0'",
        "'a-b'",
        "''",
        "'é'",
        "'a b\\n'",
    ],
    *[
        "b'\\xff'",
        "'[x]::y'",
        "(1, 2)",
        "[1]",
        "{'k': 1}",
        "int",
        "len",
        "ValueError",
        "Thing",
        "Thing(1)",
        "Colour.RED",
    ],
    *[
        "lambda: 0",
        "machine",
        "machine()",
        "os.sep",
        "sys.maxsize",
        "re.compile('a+')",
        "object()",
        "'x' * 101",
        "...",
    ],
    *[
        "pytest.param(1, id='one')",
        "pytest.param('a')",
        "pytest.param(2, marks=pytest.mark.skip)",
        "float('nan')",
    ],
    *[
        "f'{SIZES[0]:02d}'",
        "'%s_%d' % ('a', 1)",
        "'-'.join(NAMES)",
        "1 if sys.platform else 2",
        "functools.partial(len)",
    ],
]
LISTS = [
    *[
        "SIZES",
        "NAMES",
        "LOCAL",
        "LOCAL + [5]",
        "REGISTRY",
        "range(3)",
        "[]",
        "'ab'",
        "Colour",
        "{'k': 1, 'j': 2}",
    ],
    *[
        "[n * n for n in SIZES if n > 1]",
        "(n for n in SIZES)",
        "sorted({3, 1}, reverse=True)",
        "{'s', 't'}",
        "SIZES[::-1]",
    ],
    *[
        "list(zip(SIZES, NAMES))",
        "map(str, SIZES)",
        "[*NAMES, *SIZES]",
        "sorted(os.listdir('.'))[:1]",
        "dict(a=1).items()",
    ],
]
PAIRS = [
    "itertools.product(SIZES[:2], NAMES)",
    "zip(SIZES, NAMES)",
    "enumerate(NAMES)",
    "[(1, machine()), (2, 'a')]",
]
IDS = [
    "str",
    "repr",
    "lambda v: None",
    "lambda v: 'same'",
    "lambda v: v",
    "lambda v: type(v).__name__",
]
STATEMENTS = [
    *[
        "LOCAL.append(7)",
        "LOCAL += ['y']",
        "LOCAL = LOCAL[:1]",
        "LOCAL.reverse()",
        "LOCAL[0] = 'z'",
        "SIZES = [4, 5]",
    ],
    "if machine() == 'a':\n    LOCAL.append('m')",
    "if machine() == 'b':\n    LOCAL = ['never']",
    "for item in NAMES:\n    LOCAL.append(item)",
    "for item in machine():\n    LOCAL.insert(0, item)",
    "try:\n    import absent\nexcept ImportError:\n    LOCAL.append('fallback')",
    "alias = LOCAL\nalias.append('aliased')",
    "def grow(target):\n    if machine():\n        target.append('grown')\n"
    "        return\ngrow(LOCAL)",
    "import bisect\nLOCAL = [1, 5]\nbisect.insort(LOCAL, 3)",
    "pytestmark = pytest.mark.usefixtures('named')",
    "@pytest.fixture(autouse=True, params=['u', 'v'])\ndef automatic(): pass",
    "@pytest.fixture\ndef one(): pass",
    "@pytest.fixture\ndef one(one): pass",
    "@pytest.fixture(params=LOCAL)\ndef named(): pass",
    "globals()['test_made'] = lambda: None",
    "exec('def test_executed(): pass')",
    "if machine() == 'a':\n    def test_conditional(): pass",
    "def test_deleted(): pass\ndel test_deleted",
    "def test_hidden(): pass\ntest_hidden.__test__ = False",
    "class Holder: pass\nclass TestSet(Holder): pass\n"
    "setattr(Holder, 'test_' + machine(), lambda self: None)",
    "class Old(unittest.TestCase):\n    @pytest.mark.parametrize('n', [1])\n"
    "    def test_old(self): pass",
    "class TestWithInit:\n    def __init__(self): pass\n    def test_never(self): pass",
    'TEXT = """\ndef test_in_a_string():\n    pass\n"""',
]
DECORATORS = [
    "wrapping",
    "pytest.mark.skipif(machine(), reason='r')",
    "pytest.mark.usefixtures('one')",
    "functools.cache",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counter = 0

    def name(self, prefix):
        self.counter += 1
        return f"{prefix}{self.counter}"

    def parametrize(self, *, shared=False):
        """The decorator, and the arguments that it supplies."""
        choice, name = self.random.choice, self.name("arg")
        if self.random.random() < 0.2 and not shared:
            return f"pytest.mark.parametrize('{name}, {name}b', {choice(PAIRS)})", [
                name,
                f"{name}b",
            ]
        if self.random.random() < 0.1:
            return f"labelled('{name}', {choice(['SIZES', 'NAMES', 'LOCAL'])})", [name]
        values = [choice(VALUES) for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.4:
            return f"pytest.mark.parametrize('{name}', {choice(LISTS)})", [name]
        listed = str([choice(["i", "i", "j1", None, 3]) for _ in values])
        possible_ids = ["None", "None", listed, choice(IDS[2:])]
        if all(value in VALUES[:21] for value in values):
            possible_ids += IDS[:2]
        ids = choice(possible_ids)
        return f"pytest.mark.parametrize('{name}', [{', '.join(values)}], ids={ids})", [name]

    def function(self, given=()):
        marks = [self.parametrize() for _ in range(self.random.choice([0, 1, 1, 1, 2]))]
        fixtures = self.random.sample(
            ["one", "two", "both", "nested", "tmp_path", "hooked"], self.random.choice([0, 0, 1, 2])
        )
        decorators = [decorator for decorator, _ in marks] + self.random.sample(
            DECORATORS, self.random.choice([0, 0, 1])
        )
        if "one" in fixtures and self.random.random() < 0.3:
            decorators.append(
                f"pytest.mark.parametrize('one', ['o'], indirect={self.random.random() < 0.5})"
            )
        self.random.shuffle(decorators)
        arguments = [*given, *fixtures, *(name for _, names in marks for name in names)]
        return [
            *(f"@{decorator}" for decorator in decorators),
            f"def {self.name('test_')}({', '.join(arguments)}):",
            "    pass",
        ]

    def a_class(self):
        if self.random.random() < 0.4:
            head, given = [f"class {self.name('Test')}(Base):"], []
        else:
            decorator, given = self.parametrize(shared=True)
            head = [f"@{decorator}", f"class {self.name('Test')}:"]
        return head + [f"    {line}" for _ in range(2) for line in self.function(["self", *given])]

    def module(self):
        parts = [
            self.function,
            self.function,
            self.a_class,
            lambda: [self.random.choice(STATEMENTS)],
        ]
        return (
            HEADER
            + "\n".join(line for _ in range(7) for line in self.random.choice(parts)())
            + "\n"
        )

    def neighbours_of(self, test):
        """Ids that are nearly this one."""
        function, _, case = test.partition("[")
        pieces = case[:-1].split("-")
        index = self.random.randrange(len(pieces))
        variants = [
            pieces[::-1],
            pieces[:index] + pieces[index + 1 :],
            [
                *pieces[:index],
                self.random.choice(["a", "1", "p", "x", "m", "7", "never"]),
                *pieces[index + 1 :],
            ],
            [*pieces[:index], pieces[index] + "0", *pieces[index + 1 :]],
            [*pieces[:index], pieces[index][:-1], *pieces[index + 1 :]],
            [*pieces, "1"],
        ]
        return [
            function,
            f"{function}x",
            *(f"{function}[{'-'.join(variant)}]" for variant in variants),
        ]
