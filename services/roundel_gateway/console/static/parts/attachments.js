// Stored images and files: finding them in a value, fetching them, and making one of a file that a person chose.
import { download, open } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { isObject } from "./json.js";

const REFERENCE = /^attachment:([\w.+/-]+);size=(\d+)(?:;pages=(\d+))?;sha256=([0-9a-f]{64})$/;
const LONGEST_SIDE = 640;

export const isStored = (value) =>
  isObject(value) && ["image", "file"].includes(value.type) && typeof value.url === "string" && REFERENCE.test(value.url);

export function storedIn(value) {
  if (isStored(value)) return [value];
  return Array.isArray(value) || isObject(value) ? Object.values(value).flatMap(storedIn) : [];
}

export function about({ url }) {
  const [, type, size, pages] = url.match(REFERENCE);
  return [type, pages && count(Number(pages), "page"), count(Number(size), "byte")].filter(Boolean).join(", ");
}

const addressOf = ({ url }) => `attachments/${url.slice(-64)}`;

export const save = (attachment) => download(addressOf(attachment), String(attachment.name || "attachment"));

/** Drawn on a canvas, so that the page's policy need allow no image source, and no file can run as a page. */
export function picture(attachment) {
  if (!/^attachment:image\/(png|jpeg|gif|webp);/.test(attachment.url)) return null;
  const canvas = h("canvas", { role: "img", "aria-label": attachment.name || "Attached image", width: 0, height: 0 });
  const draw = (bitmap) => {
    const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
    Object.assign(canvas, { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
    canvas.getContext("2d").drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  };
  open(addressOf(attachment))
    .then((response) => response.blob())
    .then(createImageBitmap)
    .then(draw, () => canvas.replaceWith(h("span.dim", "This image cannot be shown.")));
  return canvas;
}

export const attach = (file) =>
  new Promise((resolve, reject) => {
    const type = file.type.startsWith("image/") ? "image" : "file";
    const reader = new FileReader();
    reader.onload = () => resolve({ type, url: reader.result, name: file.name });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
