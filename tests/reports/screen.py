"""What a reader sees in the browser."""

import json

from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

# An element is in view if the browser finds it at both ends of its own box: neither cut off, covered nor off screen.
_IN_VIEW = """
const isAt = (element, x, y) => {
  const found = document.elementFromPoint(x, y);
  return found && (element.contains(found) || found.contains(element) && found.closest("svg"));
};
return [...document.querySelectorAll(arguments[0])].map((element) => [element, element.getBoundingClientRect()])
  .filter(([element, { left, right, top, bottom }]) =>
    isAt(element, left + 2, (top + bottom) / 2) && isAt(element, right - 2, (top + bottom) / 2))
  .sort(([, one], [, other]) => Math.round((one.top - other.top) / 12) || one.left - other.left)
  .map(([element]) => element.textContent.trim().replace(/\\s+/g, " "));
"""
_SHOWN = """
return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())
  .map((each) => each.innerText);
"""


def show(browser, address, width=1440, height=900, scheme="light"):
    """Opens a page, with the logs of earlier ones thrown away."""
    browser.get("about:blank")
    browser.get_log("browser"), browser.get_log("performance")
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
    browser.get(address if isinstance(address, str) else (address / "index.html").as_uri())


def in_view(browser, selector):
    """The text of the matching elements that can be seen without scrolling, in reading order."""
    return browser.execute_script(_IN_VIEW, selector)


def texts(browser, selector):
    """The text of the matching elements that are not hidden, wherever they are on the page."""
    return [" ".join(text.split()) for text in browser.execute_script(_SHOWN, selector)]


def choose(browser, **menus):
    for name, text in menus.items():
        Select(browser.find_element(By.ID, name)).select_by_visible_text(text)


def wait_for(browser, condition):
    return WebDriverWait(browser, 180, poll_frequency=0.5).until(lambda _: condition())


def assert_self_contained(browser):
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert [url for url in urls if not url.startswith("data:")] == [browser.current_url]
