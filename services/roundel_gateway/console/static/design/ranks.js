// Lays a graph out in ranks, from the top down. An edge that would point up is a loop, and goes round the side.
export const [WIDTH, HEIGHT] = [176, 46];
const [GAP, LANE, RANK] = [24, 20, 96];

/** Gives each node's centre as `x` and `y`, and each edge's `via` points or `loop`. */
export function arrange({ nodes, edges }) {
  const spots = new Map(nodes.map((node) => [node.id, { ...node, rank: 0, above: [], width: WIDTH }]));
  const routes = edges.map((edge) => ({ ...edge, source: spots.get(edge.from), target: spots.get(edge.to), via: [] }));
  const leaving = Map.groupBy(routes, (route) => route.source);
  const order = [];
  const visit = (spot) => {
    spot.state = "open";
    for (const route of leaving.get(spot) ?? []) {
      route.loop = route.target.state === "open";
      if (!route.target.state) visit(route.target);
    }
    spot.state = "done";
    order.unshift(spot);
  };
  const all = [...spots.values()];
  for (const spot of [...all.filter(({ kind }) => kind === "trigger"), ...all]) if (!spot.state) visit(spot);
  for (const spot of order) {
    for (const { target, loop } of leaving.get(spot) ?? [])
      if (!loop) target.rank = Math.max(target.rank, spot.rank + 1);
  }
  for (const route of routes.filter(({ loop }) => !loop)) {
    let above = route.source;
    while (above.rank + 1 < route.target.rank)
      route.via.push((above = { rank: above.rank + 1, above: [above], width: LANE }));
    route.target.above.push(above);
  }

  const ranks = Map.groupBy([...all, ...routes.flatMap(({ via }) => via)], (spot) => spot.rank);
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  for (let rank = 0; ranks.has(rank); rank++) {
    const row = ranks.get(rank);
    for (const spot of row) spot.wish = mean(spot.above.map(({ x }) => x));
    let edge = -Infinity;
    for (const spot of row.sort((a, b) => a.wish - b.wish)) {
      spot.x = Math.max(spot.wish, edge + spot.width / 2);
      edge = spot.x + spot.width / 2 + GAP;
    }
    const drift = mean(row.map(({ x, wish }) => x - wish));
    for (const spot of row) Object.assign(spot, { x: spot.x - drift, y: rank * RANK });
  }
  const sides = [...ranks.values()].flatMap((row) => [
    row[0].x - row[0].width / 2,
    row.at(-1).x + row.at(-1).width / 2,
  ]);
  const box = { left: Math.min(0, ...sides), right: Math.max(0, ...sides), bottom: Math.max(ranks.size - 1, 0) * RANK };
  return { nodes: all, edges: routes, box };
}
