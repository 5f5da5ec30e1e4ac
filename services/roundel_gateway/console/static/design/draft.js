// A definition that is being edited, and the changes that can be made to its structure.
import { copyOf } from "../parts/json.js";
import { kindOf, nameOf } from "./shape.js";

const MOST_UNDONE = 100;

export const BLANK = {
  workflow: { nodes: [{ id: "start", type: "trigger" }], edges: [] },
  team: { strategy: "sequential", members: [] },
  agent: { prompt: "", model: "default", tools: [] },
};

export class Draft {
  #past = [];
  #present;
  #saved;

  constructor(document, stored) {
    this.document = asGraph(copyOf(document));
    this.#present = JSON.stringify(this.document);
    this.#saved = stored ? this.#present : null;
  }

  get unsaved() {
    return JSON.stringify(this.document) !== this.#saved;
  }

  savedAs(document) {
    this.#saved = JSON.stringify(document);
  }

  /** Call it after any change, so that it can be undone. */
  commit() {
    const now = JSON.stringify(this.document);
    if (now !== this.#present) this.#past = [...this.#past.slice(-MOST_UNDONE), this.#present];
    this.#present = now;
  }

  undo(parse) {
    this.commit();
    if (this.#past.length) this.document = parse((this.#present = this.#past.pop()));
  }

  at(path) {
    return path.reduce((part, key) => part?.[key], this.document);
  }

  /** In a workflow, it follows the node that is chosen. In a team, it goes after that member, or inside it. Gives its path. */
  add(kind, keys, chosen) {
    const near = chosen && this.at(chosen);
    if (this.document.nodes) {
      const { nodes } = this.document;
      const node = { id: freeId(kind, nodes), type: kind, ...keys };
      if (near?.id && near.type !== "output") this.connect(near, node);
      return ["nodes", nodes.push(node) - 1];
    }
    const beside = near && !near.members && chosen.at(-2) === "members";
    const team = beside ? chosen.slice(0, -2) : near?.members ? chosen : [];
    const members = (this.at(team).members ??= []);
    const index = beside ? chosen.at(-1) + 1 : members.length;
    members.splice(index, 0, { id: freeId(kind, members), ...keys });
    return [...team, "members", index];
  }

  connect(source, target) {
    const edges = (this.document.edges ??= []);
    const its = edges.filter((edge) => edge.from === source.id);
    if (its.some((edge) => edge.to === target.id)) return;
    const when = source.type === "condition" ? !its.some((edge) => edge.when === true) : undefined;
    edges.push({ from: source.id, to: target.id, when });
  }

  rename(node, id) {
    const { nodes, edges = [] } = this.document;
    if (nodes && !id) throw new Error("A node needs a name.");
    if (nodes?.some((other) => other !== node && other.id === id)) throw new Error("Another node has this name.");
    for (const edge of edges) for (const end of ["from", "to"]) if (edge[end] === node.id) edge[end] = id;
    node.id = id;
  }

  remove(path) {
    if (path.at(-1) === "then" && path.at(-3) === "cases") return this.remove(path.slice(0, -1));
    const [holder, key, { id }] = [this.at(path.slice(0, -1)), path.at(-1), this.at(path)];
    if (Array.isArray(holder)) holder.splice(key, 1);
    else delete holder[key];
    if (path[0] === "nodes")
      this.document.edges = this.document.edges?.filter(({ from, to }) => from !== id && to !== id);
  }

  /** Gives its new path. */
  shift(path, by) {
    const [members, from] = [this.at(path.slice(0, -1)), path.at(-1)];
    const to = Math.min(Math.max(from + by, 0), members.length - 1);
    members.splice(to, 0, ...members.splice(from, 1));
    return [...path.slice(0, -1), to];
  }
}

function freeId(stem, others) {
  let id = stem;
  for (let nth = 2; others.some((other) => other.id === id); nth++) id = `${stem}-${nth}`;
  return id;
}

/** A workflow that is a list of `steps` becomes the chain of nodes that it stands for. */
function asGraph({ steps, ...document }) {
  if (!steps) return document;
  const nodes = [{ id: freeId("start", steps), type: "trigger" }];
  for (const step of steps) {
    const kind = kindOf(step);
    nodes.push({ ...step, id: step.id ?? freeId(nameOf(step), nodes), type: kind === "workflow" ? "team" : kind });
  }
  return { ...document, nodes, edges: nodes.slice(1).map((node, nth) => ({ from: nodes[nth].id, to: node.id })) };
}
