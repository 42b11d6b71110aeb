"""The report in real Chromium."""

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from support.servers import installed
from support.workspace import BUG, QUICK


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = str(installed("chromium"))
    for flag in (
        "--headless",
        "--no-sandbox",
        "--window-size=1300,900",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(
        options, webdriver.ChromeService(str(installed("chromedriver")))
    ) as driver:
        yield driver


@pytest.fixture
def page(project, browser):
    """Gives a function that writes and opens the report, and gives one that reads the page."""

    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)", selector
        )

    def show():
        project.run("report", "--output", "../report.html").expect(0)
        browser.get((project.root.parent / "report.html").as_uri())
        return texts

    yield show
    assert browser.get_log("browser") == []


def press(browser, *keys):
    webdriver.ActionChains(browser).send_keys(*keys).perform()


def test_mondays_questions_by_keyboard(repo, page, browser):
    source = "def test_old(): assert False\ndef test_back(): pass\ndef test_far(): pass\n"
    repo.write({"test_x.py": source, "unwaive.toml": f'platforms = ["A", "B"]\n{QUICK}'})
    names = ["test_x.py::test_old", "full:A/test_x.py::test_back", "full:B/test_x.py::test_far"]
    for year, size in enumerate((2, 1, 3), 2020):
        repo.waive(*names[:size])
        repo.write({"waives.txt": repo.read().replace(BUG, "https://b/2", 1)})
        repo.commit("Waive", None, f"--date={year}-01-01T00:00:00Z")
    repo.commit("Fixes https://b/2")
    repo.sweep("--platform", "A")
    texts = page()
    assert [figure for figure in texts(".card strong") if "days" not in figure] == ["1"] * 4
    assert texts("#losses .amount") == ["2, 1 can go", "2"]
    assert "From 2 waivers on 2020-01-01 to 3 today" in texts("#timeline title")
    assert len(texts("td i.p")) == 3
    assert len(texts("td i.f")) == 1
    for expected in (["back"], ["far"], ["old"], ["old", "back", "far"], ["back"]):
        press(browser, Keys.TAB, Keys.ENTER)
        assert texts("summary") == [f"test_x.py::test_{name}" for name in expected]
    press(browser, Keys.ENTER, "/", "FAILING")
    assert texts("summary") == ["test_x.py::test_old"]


def test_text_stays_text_and_only_web_links_are_links(project, page):
    markup = "</script><img src=x onerror=alert(1)>{DATA}"
    project.write(
        {
            "waives.txt": (
                f'a.py::t[{markup}] SKIP (javascript:alert(1) <b>)\nb.py SKIP (https://b/"x)\n'
            )
        }
    )
    texts = page()
    assert texts("summary")[0] == f"a.py::t[{markup}]"
    assert texts("img, td b") == []
    assert texts("a") == ["b"]
    assert texts("#timeline") == ["This needs a list with a history in git."]


def test_light_dark_and_narrow(project, page, browser):
    project.waive("a.py::" + "t" * 300)
    page()
    colours = []
    for scheme in ("light", "dark"):
        browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia",
            {"features": [{"name": "prefers-color-scheme", "value": scheme}]},
        )
        colours.append(
            browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color")
        )
    assert colours == ["rgba(245, 246, 248, 1)", "rgba(17, 20, 26, 1)"]
    browser.set_window_size(500, 900)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1300, 900)


def test_ten_thousand_waivers_are_drawn_a_page_at_a_time(project, page, browser):
    project.write(
        {
            "waives.txt": "".join(
                f"a.py::test_{n:05} SKIP (https://b/{n // 4})\n" for n in range(10_000)
            )
        }
    )
    texts = page()
    assert len(texts("summary")) == 200
    browser.find_element(By.ID, "more").click()
    assert len(texts("summary")) == 400
    for _ in range(2):
        browser.find_element(By.CSS_SELECTOR, "[data-sort=test]").click()
    assert texts("summary")[0] == "a.py::test_09999"
    press(browser, "/", "test_0123")
    assert texts("#found") == ["10 of 10,000 waivers"]
