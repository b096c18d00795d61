// What a Streamlit component is made with.

/** @import { Attributes, Children } from "steplens/viewer/js/elements.js" */
import { el } from "steplens/viewer/js/elements.js";

/** @typedef {(name: string, value: unknown) => void} Send Triggers the Python side's `on_NAME_change`. */

/**
 * A link to a screen, which bar.js follows without a reload.
 * @param {string} name As `el` takes it.
 * @param {string | null} address Relative to the dashboard's root. With none, the link is disabled.
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function link(name, address, attributes, ...children) {
  const target = address == null ? { ariaDisabled: "true" } : { href: `./${address}`, "data-go": "" };
  return el(name, { ...attributes, ...target }, children);
}

/**
 * A component's default export. Streamlit calls that at every run of the page.
 * @template Data
 * @param {(root: HTMLElement, send: Send) => (data: Data) => void} mount Runs once, and returns what draws new data.
 * @returns {(call: {data: [Data], parentElement: ShadowRoot, setTriggerValue: Send}) => void}
 */
export function mounted(mount) {
  /** @type {WeakMap<ShadowRoot, {draw: (data: Data) => void, send?: Send, drawn?: string}>} */
  const instances = new WeakMap();
  return ({ data: [data], parentElement, setTriggerValue }) => {
    /** @type {Send} */
    const send = (name, value) => instances.get(parentElement)?.send?.(name, value);
    const instance = instances.get(parentElement) ?? { draw: mount(parentElement.appendChild(el(".root")), send) };
    instances.set(parentElement, instance);
    instance.send = setTriggerValue;
    const state = JSON.stringify(data);
    if (instance.drawn !== state) instance.draw(data);
    instance.drawn = state;
  };
}
