"""Explanations, and asking them about places."""

import re

from playwright.sync_api import expect

from tests.support.browsers import Hold, query_of, upload
from tests.support.photos import opened, red_box, saved

MAP = "img[alt^='The evidence']"


def evidence(server, job, target):
    return server.get(f"{job}/overlay.png", params={"target": target}).content


def test_why_starts_on_the_object_and_leads_with_the_counterfactual(shown, server, tmp_path):
    shown.explain()
    shown.explained()
    (path,) = shown.jobs()
    job = server.get(path).json()
    expect(shown(".subject")).to_have_text("the object")
    expect(shown(".sentence")).to_have_text(job["counterfactual"]["sentence"])
    expect(shown(".strength")).to_contain_text(f"effects are {job['scale']['strength']}")
    assert shown(".counterfactual img").bounding_box()["y"] < shown(MAP).bounding_box()["y"]
    assert not re.search("(?i)pass|sketch|fidelity|logit|log-odds", shown("main").inner_text())

    name, content = shown.download()
    assert (name, content) == ("box-red-evidence.png", evidence(server, path, "object"))
    assert shown.run_command(tmp_path).returncode == 0
    assert (tmp_path / name).read_bytes() == content


def test_a_place_gets_its_own_map_which_outlives_a_reload_and_a_closer_look(shown, server):
    shown.explain()
    shown.explained()
    (first,) = shown.jobs()
    hold = Hold(shown.page, "target=point")
    shown.click_at(50, 60)
    expect(shown(".subject")).to_have_text("this point")
    expect(shown(f"{MAP}, .sentence")).to_have_count(0)
    shown.drag(shown.spot(10, 10), shown.spot(59, 49))
    hold.release()
    boxed = evidence(server, first, "box:10,10,60,50")
    assert shown.download()[1] == boxed

    shown.page.reload()
    expect(shown(".marker.box")).to_be_visible()
    assert shown.download()[1] == boxed

    shown.button("Look closer").click()
    expect(shown(".sentence")).to_be_visible()
    assert server.get(shown.jobs()[1]).json()["target"] == "box:10,10,60,50"
    expect(shown(".marker.box")).to_be_visible()
    shown.button("Explain again").click()
    again = shown.until(lambda: shown.jobs()[2:])[0]
    assert server.get(again).json()["target"] == "box:10,10,60,50"
    shown.select("Explanation", "1. red, on the object")
    assert shown.download()[1] == boxed


def test_two_models_answer_one_question_even_if_it_comes_before_their_maps(shown, server):
    hold = Hold(shown.page, "overlay.png")
    shown.select("Compare with", "bold")
    shown.explain()
    expect(shown(".answer")).to_have_count(2)
    shown.click_at(50, 60)
    expect(shown(".subject")).to_have_text(["this point"] * 2)
    expect(shown(MAP)).to_have_count(0)
    hold.release()
    shown.explained(2)

    shown.select("Compare with", "Nothing")
    expect(shown(".answer h3")).to_contain_text(["red", "bold"])
    links = shown("a[download]").all()
    for model, job, link in zip(("red", "bold"), shown.jobs(), links, strict=True):
        wanted = f"box-{model}-evidence.png", evidence(server, job, "point:50,60")
        shown.until(lambda link=link, wanted=wanted: shown.download(link) == wanted)


def test_explaining_again_hides_the_old_map_and_can_be_canceled_while_it_uploads(shown, server):
    shown.explain()
    shown.explained()
    hold = Hold(shown.page, r"v1/explanations\?")
    shown.explain("Exact")
    expect(shown(".veil")).to_have_text("Sending the photo…")
    expect(shown(MAP)).to_have_count(0)
    shown.button("Cancel").click()
    hold.release()
    expect(shown(".status")).to_have_text("Canceled.")
    expect(shown(".sentence")).to_have_count(0)
    assert server.get(shown.jobs()[1]).json()["state"] == "canceled"


def test_a_double_click_starts_one_job_which_outlives_a_reload_until_canceled(shown, server):
    shown.choose("Why", "Exact")
    shown.button("Explain").dblclick()
    expect(shown(".time-left")).to_be_visible()
    expect(shown.button("Explain again")).to_be_disabled()
    shown.page.reload()
    shown.button("Cancel").click()
    expect(shown(".status")).to_have_text("Canceled.")
    expect(shown(MAP)).to_be_visible()
    assert [server.get(job).json()["state"] for job in shown.jobs()] == ["canceled"]


def test_a_job_stays_with_its_photo_and_ends_when_that_is_removed(shown, server):
    hold = Hold(shown.page, r"v1/explanations\?")
    shown.explain("Exact")
    shown.until(lambda: hold.routes)
    shown.add(upload("other.png"))
    hold.release()
    (job,) = shown.until(shown.jobs)
    shown.choose("Why")
    expect(shown(".invitation")).to_be_visible()
    shown.choose("box.png, being explained")
    expect(shown(".answer")).to_be_visible()
    shown.button("Remove this photo").click()
    shown.until(lambda: server.get(job).json()["state"] == "canceled")


def test_a_visitor_of_a_link_is_told_of_the_smaller_photo_and_cancels_nothing(tab, visit, server):
    tab.add(upload(content=saved(red_box((1500, 1000), (300, 200, 900, 700)))))
    tab.explain("Exact")
    expect(tab(".answer")).to_be_visible()
    visitor = visit(tab.page.url)
    expect(visitor(".answer")).to_be_visible()
    expect(visitor(".caveat")).to_contain_text("For results at 1500 × 1000")  # noqa: RUF001
    visitor.add()
    visitor(".tiles input").first.check()
    visitor.button("Remove this photo").click()
    visitor.settled()
    assert not visitor.sent("cancel")
    assert server.get(tab.jobs()[0]).json()["state"] in ("queued", "running")

    tab.button("Cancel").click()
    tab.choose("Result")
    tab.page.reload()
    assert opened(tab.download()[1]).size == (1500, 1000)


def test_a_place_is_sharpened_where_the_model_can_sketch(tab, server):
    def claim_sketches(route):
        """The models that do sketch take far longer than `red`."""
        if route.request.method != "GET":
            return route.fallback()
        reply = route.fetch()
        return route.fulfill(response=reply, json=reply.json() | {"sketches": 1})

    tab.page.route("**/v1/explanations/*", claim_sketches)
    tab.add()
    tab.explain()
    tab.explained()
    tab.click_at(100, 75)
    expect(tab(".subject")).to_have_text("this point")
    expect(tab(".sentence")).to_be_visible()
    (target,) = query_of(tab.sent("sharpen")[0])["target"]
    first, sharper = tab.jobs()
    best = max(
        (server.get(f"{job}/overlay.png", params={"target": target}) for job in (first, sharper)),
        key=lambda reply: float(reply.headers["Whymask-Fidelity"]),
    )
    tab.until(lambda: tab.download()[1] == best.content)

    tab.choose("The object")
    tab.until(lambda: server.get(sharper).status_code == 404)
