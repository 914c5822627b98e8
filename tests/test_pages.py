"""The report in real browsers."""

import base64
import io
import os
import shutil

import numpy as np
import pytest
from pypdf import PdfReader
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.ui import Select, WebDriverWait

import kreg_sim

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox", "geckodriver")}
QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


def start(name, dark=False):
    program, driver = map(shutil.which, PROGRAMS[name])
    if not (program and driver):
        assert not os.environ.get("CI"), f"{PROGRAMS[name]} are needed"
        pytest.skip(f"needs {' and '.join(PROGRAMS[name])} on the PATH")
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        options.set_preference("ui.systemUsesDarkTheme", int(dark))
        return webdriver.Firefox(options, webdriver.FirefoxService(driver))
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*QUIET.split(), *(["no-sandbox"] if is_root else []), *(["force-dark-mode"] if dark else [])]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    keys = {"estimator": ["local_linear", "nw"], "kernel": "epanechnikov", "n": [200, 300], "p": [1, 2], "exact": False}
    keys |= {"at": ["average", 0.3], "sigma": [0.5, 1], "bandwidth": "geomspace(0.01,0.5,6)"}
    return kreg_sim.run(**keys, replicates=16, queries=40, jobs=1, out=tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    with start(request.param) as started:
        yield started


@pytest.fixture
def page(browser, result):
    browser.set_window_size(1280, 900)
    browser.get("about:blank")
    browser.get((result.folder / "report.html").as_uri())
    return browser


def find(page, selector):
    return page.find_element("css selector", selector)


def variance_shown(page):
    return float(find(page, "[data-part=variance]").text.split()[-1])


def heights(page, name):
    return np.array([float(point.split(",")[1]) for point in find(page, name).get_attribute("points").split()])


def test_the_slider_shows_a_samples_own_fit_and_marks_the_best(page, result):
    best, slider = result.best.iloc[0], find(page, "#tuning")
    assert "★" in find(page, "#tuning-label").text and variance_shown(page) == pytest.approx(
        best["variance"], rel=0.006
    )
    assert all(part in find(page, "#whole-condition").text for part in ("sine", "n = 200", "local linear", "Epanech"))
    smooth, track = np.abs(np.diff(heights(page, "#own-fit"))).sum(), slider.size
    slider.send_keys(Keys.HOME)
    assert variance_shown(page) == pytest.approx(result.summary["variance"][result.bests[0].positions[0]], rel=0.006)
    assert np.abs(np.diff(heights(page, "#own-fit"))).sum() > 5 * smooth
    assert find(page, "#sample").get_attribute("d").count("M") == 200 and slider.size == track
    assert max(abs(float(tick.text)) for tick in page.find_elements("css selector", "#fit-chart .y-tick")) <= 3
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_every_condition_is_there_with_its_own_truth(page, result):
    picker = Select(find(page, "#condition"))
    assert len({option.text for option in picker.options}) == len(result.best) == 32
    for row in (result.best.query("p == 2").index[-1], result.best.query("p == 1 and at == '0.3'").index[0]):
        picker.select_by_index(row)
        assert variance_shown(page) == pytest.approx(result.best["variance"][row], rel=0.006)
        assert np.ptp(heights(page, "#truth")) > 50 and len(heights(page, "#own-fit")) > 100


def test_back_returns_to_the_condition_with_its_numbers(page, result):
    Select(find(page, "#condition")).select_by_index(5)
    find(page, "#tuning").send_keys(Keys.END)
    page.execute_script("addEventListener('unload', () => {})")  # So that the page is loaded anew.
    page.get((result.folder / "figures" / "fit.png").as_uri())
    page.back()
    assert find(page, "#condition").get_property("selectedIndex") == 5
    assert variance_shown(page) == pytest.approx(result.summary["variance"][result.bests[5].positions[-1]], rel=0.006)


def test_tables_sort_filter_and_unfold(page, result):
    def column(name):
        cells = page.find_elements("css selector", f"#best tbody:not([hidden]):not(.folded) [data-label='{name}']")
        return [
            float(text.split()[0]) for text in page.execute_script("return arguments[0].map(c => c.textContent)", cells)
        ]

    assert len(column("mse")) == 24
    find(page, "#best .more").click()
    page.find_element("xpath", "//section[@id='best']//button[text()='mse']").click()
    assert column("mse") == pytest.approx(sorted(result.best["mse"]), rel=0.06)
    find(page, "#best input").send_keys("nadaraya p = 2")
    assert column("p") == [2] * 8 and find(page, "#best .tools a").get_dom_attribute("href") == "best.csv"


def test_figures_enlarge_and_the_contents_lead_somewhere(page):
    small = find(page, ".picture img").size["height"]
    find(page, ".picture").click()
    assert find(page, "#enlarged img").is_displayed() and find(page, "#enlarged img").size["height"] > small
    links = [link.get_dom_attribute("href") for link in page.find_elements("css selector", "nav a")]
    assert len(links) > 5 and all(page.find_elements("css selector", link) for link in links)


def in_a_frame(page, result, width, height):
    """Browsers will not make a window as small as a phone."""
    holder = result.folder.parent / f"frame_{width}.html"
    source = (result.folder / "report.html").as_uri()
    holder.write_text(f'<iframe src="{source}" width={width} height={height} allow=fullscreen></iframe>')
    page.get(holder.as_uri())
    page.switch_to.frame(0)


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_hidden_beyond_an_edge(page, result, width):
    in_a_frame(page, result, width, 800)
    beyond = page.execute_script(
        """return [...document.querySelectorAll("td, th, img, #explorer > *, p")]
        .filter((node) => node.getBoundingClientRect().right > innerWidth
            || node.scrollWidth > node.clientWidth + 1).length"""
    )
    assert beyond == 0 and page.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_full_screen_fits_a_phone_held_sideways(page):
    find(page, "#fill-screen").click()
    WebDriverWait(page, 10).until(lambda _: page.execute_script("return !!document.fullscreenElement"))
    overflow, chart = page.execute_script(
        """const box = document.fullscreenElement, fill = innerHeight - 390, side = innerWidth - 844;
        box.style.setProperty("padding", `0 ${Math.max(side, 0)}px ${Math.max(fill, 0)}px 0`);
        return [readout.getBoundingClientRect().bottom - 390, document.getElementById("fit-chart").clientHeight]"""
    )
    page.execute_script("document.exitFullscreen()")
    assert overflow <= 1 and chart > 150


def test_printing_keeps_every_row_and_verdict(page, result):
    options = PrintOptions()
    options.page_width, options.page_height, options.shrink_to_fit = 21.0, 29.7, False
    pages = PdfReader(io.BytesIO(base64.b64decode(page.print_page(options)))).pages
    words = " ".join(sheet.extract_text() for sheet in pages)
    assert words.count("inconclusive") >= (result.rates["verdict"] == "inconclusive").sum() > 24
    last = find(page, "#summary tbody:last-of-type [data-label=mse]").get_property("textContent")
    assert last.split()[0] in words


def test_a_dark_scheme(result):
    with start("chromium", dark=True) as dark:
        dark.get((result.folder / "report.html").as_uri())
        assert find(dark, "body").value_of_css_property("background-color").startswith("rgba(23,")
        assert dark.get_log("browser") == []
