"""Which files `plan` takes for test files."""

PASSING = "import helper\ndef test_a(): assert helper.N == 1\n"


def planned_tests(project):
    plan = project.json("plan", "--base", "HEAD")
    assert not plan["full"]
    return [row["test"] for stage in plan["stages"] for row in stage["tests"]]


def test_python_files_says_what_a_test_file_is(repo):
    contents = {
        "unwaive.toml": 'platforms = ["A"]\n',
        "pytest.ini": "[pytest]\npython_files = check_*.py\n",
        "waives.txt": "",
        "tests/helper.py": "N = 1\n",
        "tests/check_a.py": PASSING,
        "tests/test_never_collected.py": PASSING,
    }
    repo.commit("start", contents)
    repo.write({"tests/helper.py": "N = 22\n"})
    assert planned_tests(repo) == ["tests/check_a.py"]


def test_a_listed_file_is_a_test_file_whatever_its_name(staged):
    contents = {
        "lists/small.txt": "tests/smoke.py::test_a\n",
        "tests/helper.py": "N = 1\n",
        "tests/smoke.py": PASSING,
    }
    staged.commit("list it", contents)
    staged.write({"tests/helper.py": "N = 22\n"})
    assert planned_tests(staged) == ["tests/smoke.py::test_a"]

    staged.commit()
    staged.write({"tests/smoke.py": PASSING.replace("== 1", "== 22")})
    assert planned_tests(staged) == ["tests/smoke.py::test_a"]
