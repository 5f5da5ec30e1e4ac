// Says that this person is looking at a run or a review, and shows who else is.
import { get, post, remove, withQuery } from "./api.js";
import { h, whenChanged } from "./dom.js";
import { keepFresh } from "./live.js";
import { session } from "./session.js";

export function presence(signal, at) {
  const element = h("span.presence");
  const show = whenChanged(element, (names) => {
    if (!names.length) return null;
    const faces = names.slice(0, 3).map((name) => h("i.face", [...name][0].toUpperCase()));
    return [faces, `${new Intl.ListFormat("en").format(names)} ${names.length > 1 ? "are" : "is"} also looking`];
  });
  keepFresh(signal, { seconds: 5 }, async () => {
    await post("presence", { ...at, seconds: 15 });
    const names = new Set((await get("presence", at)).items.map((each) => each.principal));
    show([...names].filter((name) => name !== session.principal));
  });
  signal.addEventListener("abort", () => remove(withQuery("presence", at)).catch(() => {})); // It expires anyway.
  return element;
}
