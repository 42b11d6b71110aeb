"""A kernel library whose numerics shift in 0.6.8, and a project that compares one GPU with two."""

import zipfile

TEST = "tests/test_model.py::test_same"
FILES = {
    "model.py": """
        import kernels

        def generate(gpus): return kernels.reduce([0.1, 0.2, 0.3], gpus)

        NAME = 'm'
    """,
    "tests/test_model.py": """
        import model

        def test_same():
            assert model.generate(1) == model.generate(2)

        def test_name():
            assert model.NAME == "m"
    """,
    ".gitignore": "*.xml\n",
    "waives.txt": "",
}
SOURCE = "def reduce(values, gpus, ordered=False):\n    a, b, c = values\n    return {}\n"
STABLE = SOURCE.format("a + b + c")
SHIFTED = SOURCE.format("a + b + c if ordered or gpus == 1 else c + b + a")
RELEASES = {"0.6.5": STABLE, "0.6.6": STABLE, "0.6.7": STABLE, "0.6.8": SHIFTED, "0.6.9": SHIFTED}
# Answers as pip does, which takes most of a second to start.
QUICK_PIP = f"""
import os, sys
releases = {RELEASES!r}
if "index" in sys.argv:
    print("Available versions:", ", ".join(reversed(releases)))
else:
    target = sys.argv[-2].removeprefix("--target=")
    os.mkdir(target)
    with open(os.path.join(target, "kernels.py"), "w") as module:
        module.write(releases[sys.argv[-1].removeprefix("kernels==")])
"""


def write_wheels(folder):
    for version, source in RELEASES.items():
        info = f"kernels-{version}.dist-info"
        contents = {
            "kernels.py": source,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: kernels\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        with zipfile.ZipFile(folder / f"kernels-{version}-py3-none-any.whl", "w") as archive:
            for name, text in contents.items():
                archive.writestr(name, text)


def install(version, site):
    (site / "kernels.py").write_text(RELEASES[version])
    (site / f"kernels-{version}.dist-info").mkdir()
