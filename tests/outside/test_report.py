"""A testnet's report, as a phone and a CI system read it."""

from xml.etree import ElementTree

import browser
from browser import PHONE, assert_fits
from lab import QUORATE, ROOT, fails, run

chromium = browser.chromium


def test_a_forks_report_fits_a_phone_and_is_a_junit_failure(chromium, tmp_path):
    scenario = tmp_path / "fork.toml"
    scenario.write_text((ROOT / "deploy/scenarios/over-the-limit.toml").read_text().replace("25s", "90s"))
    fails(run(QUORATE, "testnet", "run", scenario, "--report", tmp_path))
    assert ElementTree.parse(tmp_path / "report.xml").find(".//testcase[@name='agreement']/failure") is not None

    page = chromium.new_page(viewport=PHONE)
    page.goto((tmp_path / "report.html").as_uri())
    assert_fits(page)
    heights = page.locator("svg text").evaluate_all("all => all.map(it => it.getBoundingClientRect().height)")
    assert min(heights) >= 12
