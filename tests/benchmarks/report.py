"""A ladder's page at the default size and at ten times it: `python -m tests.benchmarks.report`. Needs chromium."""

import shutil
import time
from dataclasses import replace

from playwright.sync_api import sync_playwright

from arcops.report.saved import load_result
from tests.report.support import ROOT, page


def enlarged(result, times):
    """The same ladder with each input repeated."""

    def repeated(steps):
        return tuple(
            replace(step, input=step.input + copy * len(result.inputs)) for copy in range(times) for step in steps
        )

    rungs, views = (
        tuple(
            replace(rung, pairs=rung.pairs * times, flip_set=repeated(rung.flip_set), steps=rung.steps * times)
            for rung in each
        )
        for each in (result.rungs, result.views)
    )
    return replace(result, inputs=result.inputs * times, steps=repeated(result.steps), rungs=rungs, views=views)


def seconds_to_open(browser, source):
    """The CPU time of the page's own thread, until it is laid out and has checked its figures."""
    tab = browser.new_page()
    tools = tab.context.new_cdp_session(tab)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    tab.set_content(source)
    tab.locator(".recount.passed").wait_for()
    return next(
        each["value"] for each in tools.send("Performance.getMetrics")["metrics"] if each["name"] == "TaskDuration"
    )


def main():
    result = load_result(ROOT / "site" / "results" / "ladder-simulated.json")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        print("inputs  flips  MB    writing s  opening s")
        for ladder in (result, enlarged(result, 10)):
            start = time.process_time()
            source = page(ladder)
            writing, opening = time.process_time() - start, min(seconds_to_open(browser, source) for _ in range(3))
            size, flips = len(source.encode()) / 1e6, len(ladder.rungs[0].flip_set)
            print(f"{len(ladder.inputs):6}  {flips:5}  {size:.2f}  {writing:9.2f}  {opening:9.2f}")


if __name__ == "__main__":
    main()
