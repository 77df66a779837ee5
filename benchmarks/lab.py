"""The lab's response, from moving a slider to the repainted page, in headless Chromium."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from playwright.sync_api import Page, sync_playwright

from benchmarks.measure import Benchmark, Measurement
from hebbkit.web.lessons import create_lessons

CHANGE_COUNT = 9  # each with a new value, so that no scene comes from the server's cache
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

# Changes a control, and resolves with the milliseconds until the frame after the last update of
# the page. Bokeh repaints only the charts that changed, so 300 ms without an update ends the wait.
TIME_CHANGE = """([selector, value]) => new Promise((resolve) => {
    const player = document.getElementById("player");
    const start = performance.now();
    let timer;
    const recordUpdate = () => requestAnimationFrame(() => setTimeout(() => {
        clearTimeout(timer);
        timer = setTimeout(finish, 300, performance.now() - start);
    }));
    const observer = new MutationObserver(recordUpdate);
    function finish(duration) {
        observer.disconnect();
        player.removeEventListener("paint", recordUpdate);
        resolve(duration);
    }
    observer.observe(document.getElementById("equations"), { childList: true });
    player.addEventListener("paint", recordUpdate);
    const element = document.querySelector(selector);
    if (value === null) return element.click();
    element.value = value;
    element.dispatchEvent(new Event("change"));
})"""


def measure_response(page: Page, url: str) -> float:
    """Return the median milliseconds for a new rate or, in a memory's lesson, a flipped pixel."""
    page.goto("about:blank")
    page.goto(url)
    page.wait_for_selector("main[aria-busy=false]")
    page.wait_for_timeout(500)  # for the first paint
    rate_field = page.query_selector("#control-learning_rate")
    if rate_field:
        rate = float(rate_field.input_value())
        changes = [("#control-learning_rate", rate * 0.98**i) for i in range(1, CHANGE_COUNT + 1)]
    else:
        changes = [(f".image > button:nth-child({i})", None) for i in range(1, CHANGE_COUNT + 1)]
    return statistics.median(page.evaluate(TIME_CHANGE, change) for change in changes)


def create_benchmarks() -> Iterator[Benchmark]:
    command = [sys.executable, "-m", "hebbkit", "lab", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
            )
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            for lesson in create_lessons():
                measure = partial(measure_response, page, f"{url}#{lesson.key}")
                yield Measurement(f"A change in the lesson “{lesson.tab}”", measure, "ms", 100)
        finally:
            server.terminate()
