// Places instants on the waterfall. Long waits for people are shortened, or all the work would be a sliver.
const LONG_MS = 3000;
const SHARE_OF_WAITS = 0.25;

/** `place` gives a share of the width, `elapsed` the time at such a share, and `breaks` the shortened stretches. */
export function timeScale(from, to, waits) {
  const long = waits.filter(([start, end]) => end - start > LONG_MS && start >= from && end <= to);
  const worked = Math.max(to - from - long.reduce((sum, [start, end]) => sum + end - start, 0), 1);
  const room = (worked * SHARE_OF_WAITS) / long.length;
  const [times, places, short] = [[from], [0], []];
  const extend = (time, most = Infinity) => {
    places.push(places.at(-1) + Math.min(time - times.at(-1), most));
    times.push(time);
  };
  for (const [start, end] of long) {
    if (end - start <= room || start < times.at(-1)) continue;
    extend(start);
    extend(end, room);
    short.push([start, end]);
  }
  extend(Math.max(to, from + 1));
  const place = (time) => between(times, places, time) / places.at(-1);
  const elapsed = (share) => between(places, times, share * places.at(-1)) - from;
  return { place, elapsed, breaks: short.map((ends) => ends.map(place)) };
}

function between(xs, ys, x) {
  const next = xs.findIndex((each) => each > x);
  if (next < 1) return ys.at(next);
  return ys[next - 1] + ((ys[next] - ys[next - 1]) * (x - xs[next - 1])) / (xs[next] - xs[next - 1]);
}
