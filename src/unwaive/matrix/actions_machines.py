"""The words that describe a job's machine, and the names of platforms that are made of them."""

import itertools
import re

from unwaive.matrix.actions_syntax import Fields
from unwaive.matrix.claims import CPYTHON, claims_of
from unwaive.matrix.platforms import Platform
from unwaive.matrix.tox import python_name

# Words for a platform's name, by what they tell: `os`, `python`, or a kind of hardware.
Machine = dict[str, str]

_HARDWARE_KEY = re.compile(
    r"(os|platform|runner|runs.on|gpu|device|accelerator|hardware|backend|arch)([-_](type|name))?"
)
_PYTHON_KEY = re.compile(r"py(thon)?([-_]?ver(sion)?)?")
_TOX_KEY = re.compile(r"tox([-_]?env)?")
_OTHER_PYTHON = re.compile(r"(?P<name>pypy|graalpy)(?:[-@]?3\.(?P<minor>\d+))?")
_HOSTED = re.compile(r"(ubuntu|macos|windows)(-(?!.*gpu).*)?|linux", re.IGNORECASE)
_PLAIN_LABELS = {"self-hosted", "x64"}  # They tell no runner from another.


def platform_names(machines: list[Machine]) -> list[str]:
    """One name for each machine, from the words that tell them apart."""
    if _is_cpython_implied(machines):
        machines = [{"python": CPYTHON} | machine for machine in machines]
    keys = _telling_keys(machines)
    names = ("-".join(machine[key] for key in keys if key in machine) for machine in machines)
    return list(dict.fromkeys(filter(None, names)))


def _telling_keys(machines: list[Machine]) -> list[str]:
    keys = dict.fromkeys(itertools.chain(*machines))
    hardware = [key for key in keys if key not in ("os", "python")]
    systems = {machine["os"] for machine in machines if "os" in machine}
    pythons = {machine["python"] for machine in machines if "python" in machine}
    # A machine without the hardware needs a name too.
    is_hardware_rare = any(key not in machine for key in hardware for machine in machines)
    # Even as the only system, Windows is named, or a sweep on Linux would speak for it.
    telling = ["os"] if is_hardware_rare or systems - {"linux"} else []
    telling += [key for key in hardware if len({machine.get(key) for machine in machines}) > 1]
    return [*telling, "python"] if len(pythons) > 1 else telling


def _is_cpython_implied(machines: list[Machine]) -> bool:
    """Whether all the Pythons that are named are PyPy or its like."""
    pythons = [machine["python"] for machine in machines if "python" in machine]
    return bool(pythons) and all(map(_OTHER_PYTHON.match, pythons))


def describe_runner(labels: list[str], known: Machine) -> Machine:
    """What a runner's labels add to the known words."""
    machine: Machine = {}
    hardware: list[str] = []
    for label in labels:
        if label.lower() in _PLAIN_LABELS or _as_word(label) in known.values():
            continue
        if system := _system_of(label):
            machine["os"] = system
        if not _HOSTED.fullmatch(label):
            hardware += [word for word in _as_word(label).split("-") if word.lower() != system]
    said = {word for text in known.values() for word in text.split("-")}
    if words := [word for word in hardware if word not in said]:
        machine["labels"] = "-".join(words)
    return machine


def describe(values: Fields) -> Machine:
    """Those of a job's values that describe its machine."""
    machine: Machine = {}
    for key, value in values.items():
        if isinstance(value, dict):
            machine |= describe(value)
        elif isinstance(value, str) and value and "${{" not in value:
            machine |= _describe_value(key.lower(), value)
    return machine


def _describe_value(key: str, value: str) -> Machine:
    if _TOX_KEY.fullmatch(key):
        pythons = filter(None, map(python_name, value.split("-")))
        return {"python": python} if (python := next(pythons, "")) else {}
    if _PYTHON_KEY.fullmatch(key):
        if other := _OTHER_PYTHON.match(value):
            digits = f"3{other['minor']}" if other["minor"] else ""
            return {"python": other["name"] + digits}
        version = re.match(r"(?:c?python-?|py)?3\.?(\d+)", value)
        return {"python": f"py3{version[1]}"} if version else {}
    if not _HARDWARE_KEY.fullmatch(key):
        return {}
    if _HOSTED.fullmatch(value):
        return {"os": _system_of(value)}
    return {key: _as_word(value)}


def _system_of(label: str) -> str:
    system = claims_of(Platform(label)).system
    return f"{system}-arm" if system and label.endswith("-arm") else system


def _as_word(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)
