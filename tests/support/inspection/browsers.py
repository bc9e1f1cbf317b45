"""Drives the page in Chromium and Firefox, as a person would."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
CHROMIUM_FLAGS += " --disable-component-update --disable-sync --disable-dev-shm-usage"
WATCH = """
window.trouble = [];
addEventListener("error", (event) => trouble.push(event.message));
addEventListener("securitypolicyviolation", (event) => trouble.push(event.blockedURI));
"""


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return found


def start(name):
    """With both programs named, Selenium looks for nothing on the network."""
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = program("firefox", "firefox-esr")
        options.add_argument("--headless")
        options.set_preference("dom.w3c_touch_events.enabled", 1)
        return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


class Visitor:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path, width=1300):
        self.driver.set_window_size(width, 850)
        self.driver.get("about:blank")
        self.driver.get(path.resolve().as_uri())
        self.run(WATCH)

    def all(self, selector, containing=""):
        found = (
            "return [...document.querySelectorAll(arguments[0])].filter((x) => x.textContent.includes(arguments[1]))"
        )
        return self.run(found, selector, containing)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.textContent", selector)

    def box(self, selector):
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def is_in_view(self, selector):
        inner, outer = self.box(selector), self.box("#canvas")
        return all(outer[a] <= inner[a] and inner[b] <= outer[b] for a, b in (("left", "right"), ("top", "bottom")))

    def camera(self):
        """The drawing's offset in pixels, and its scale."""
        return self.run(
            "const m = document.getElementById('scene').transform.baseVal.consolidate().matrix; return [m.e, m.f, m.a]"
        )

    def click(self, selector, containing=""):
        element = self.all(selector, containing)[0]
        if element.tag_name == "g":
            ActionChains(self.driver, duration=0).click(element).perform()
        else:
            element.click()

    def press(self, keys):
        self.run("document.activeElement.blur()")
        ActionChains(self.driver, duration=0).send_keys(keys).perform()

    def search(self, text):
        field = self.driver.find_element(By.ID, "search")
        self.run("arguments[0].value = arguments[1]", field, text[:-1])  # each typed key takes a round trip
        field.send_keys(Keys.END, text[-1], Keys.ENTER)

    def choose(self, menu, value):
        Select(self.driver.find_element(By.ID, menu)).select_by_value(value)

    def back(self):
        before = self.text("#panel") + self.text("#trail")
        self.driver.back()
        WebDriverWait(self.driver, 20, 0.05).until(lambda _: self.text("#panel") + self.text("#trail") != before)

    def touch(self, *strokes):
        """Each stroke is the points that one finger passes."""
        actions = ActionBuilder(self.driver, mouse=PointerInput("touch", "finger 0"))
        fingers = [actions.pointer_inputs[0], *(actions.add_pointer_input("touch", "finger 1") for _ in strokes[1:])]
        for finger, points in zip(fingers, strokes, strict=True):
            for index, (x, y) in enumerate(points):
                finger.create_pointer_move(duration=0, x=round(x), y=round(y))
                if not index:
                    finger.create_pointer_down(button=0)
            finger.create_pointer_up(button=0)
        actions.perform()

    def tap(self, selector):
        box = self.box(selector)
        self.touch([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)])
