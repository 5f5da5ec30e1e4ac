"""The console on a long run: how soon it is drawn, and how it scrolls."""

from statistics import median, quantiles

from bench.on_roundel import roundel
from bench.targets import Target
from tests.console.browser.chromium import chromium, signed_in
from tests.support.deployment import KEY

DRAWN = """
new MutationObserver((_, observer) => {
  if (!document.querySelector(".span[role=option]")) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (window.drawnAt = performance.now())));
}).observe(document, { childList: true, subtree: true });
"""
SCROLL = """async (list) => {
  const frame = () => new Promise(requestAnimationFrame);
  const times = [];
  for (let last = await frame(); times.length < 300; ) {
    list.scrollTop += 120;
    times.push(-last + (last = await frame()));
  }
  return times;
}"""


def a_long_run_in_the_console(postgres, turns=2500):
    """Time a long run's page to its first frame with steps, in five new profiles. Then scroll four rows a frame."""
    with roundel(postgres, turns) as deployment, chromium() as browser:
        run = deployment.client.runs.start(f"turns-{turns}").wait(600)
        assert run.seq >= 10_000

        def opened():
            page = signed_in(browser, deployment.url, KEY)
            page.add_init_script(DRAWN)
            page.goto(f"/console/runs/{run.id}")
            while not (drawn := page.evaluate("window.drawnAt")):
                page.wait_for_timeout(200)
            return page, drawn

        times = []
        for _ in range(5):
            page, drawn = opened()
            times.append(drawn)
            page.context.close()
        page, _ = opened()
        frames = page.get_by_role("listbox", name="Steps").evaluate(SCROLL)
    return [
        Target(f"opening a run of {run.seq} events in the console", median(times), "ms", at_most=1200),
        Target("a frame while scrolling it, median", median(frames), "ms", at_most=17),
        Target("a frame while scrolling it, p95", quantiles(frames, n=20)[-1], "ms", at_most=34),
    ]
