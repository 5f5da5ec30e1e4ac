// What the workspace's agents can look up.
import { documents } from "../memory/documents.js";
import { graph } from "../memory/graph.js";
import { memories } from "../memory/memories.js";
import { search } from "../memory/search.js";
import { snapshots } from "../memory/snapshots.js";
import { tabbed } from "../parts/layout.js";

export default (page, view) => tabbed("Memory", { search, documents, memories, graph, snapshots }, page, view);
