import pytest

from tests.dpnn_tf.reports.answers import answer, write
from tests.dpnn_tf.reports.looking import centre, cold, pixels, warm


@pytest.fixture
def page(tmp_path, visit):
    opened = visit(*write(tmp_path, answer()))
    opened.locator("#viewer").scroll_into_view_if_needed()
    return opened


def point_mm(page):
    return [int(text.split()[2]) for text in page.locator("#viewer output").all_inner_texts()]


def on_axial(page, across, down):
    box = page.locator("canvas").last.bounding_box()
    return {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}


def test_it_opens_at_the_peak_with_left_on_the_left_and_follows_a_click(page):
    assert point_mm(page) == [-22, 26, 14]
    sagittal, *crosswise = page.locator("canvas").all()
    assert centre(warm(pixels(sagittal)))[0] > 0.6, "the front is on the right"
    assert not cold(pixels(sagittal)).any()
    for plane in map(pixels, crosswise):
        across, down = centre(warm(plane))
        assert across < 0.3 < 0.7 < centre(cold(plane))[0]
        assert down < 0.45

    page.mouse.click(**on_axial(page, 0.82, 0.27))
    assert point_mm(page) == [26, 22, 14]
    assert cold(pixels(sagittal)).any()
    assert not warm(pixels(sagittal)).any()
    page.get_by_label("Show the evidence").uncheck()
    assert not cold(pixels(sagittal)).any()


def test_keys_move_it_and_its_sliders_have_labels(page):
    page.locator("canvas").last.focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown", "PageUp"):
        page.keyboard.press(key)
    assert point_mm(page) == [-14, 22, 18]
    page.get_by_role("slider", name="Coronal").press("Home")
    assert point_mm(page) == [-14, -46, 18]


def test_a_finger_drags_it(page):
    screen = page.context.new_cdp_session(page)
    for kind, fingers in [
        ("touchStart", [on_axial(page, 0.12, 0.1)]),
        ("touchMove", [on_axial(page, 0.5, 0.5)]),
        ("touchMove", [on_axial(page, 0.92, 0.9)]),
        ("touchEnd", []),
    ]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert point_mm(page) == [34, -38, 14]


def test_a_drag_released_outside_it_ends(page):
    page.mouse.move(**on_axial(page, 0.5, 0.1))
    page.mouse.down()
    page.mouse.move(**on_axial(page, 1.2, 0.1))
    page.mouse.up()
    page.mouse.move(**on_axial(page, 0.2, 0.8))
    assert point_mm(page) == [38, 38, 14]
