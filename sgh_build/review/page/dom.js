// Building the page. Text only ever becomes text nodes, so nothing in it is read as markup.

const page = JSON.parse(document.getElementById("data").textContent);

const LINES_SHOWN = 40;
const RIGHT_TO_LEFT = new RegExp(document.body.dataset.rightToLeft);
const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

/** Attributes named `on…` are listeners. Attributes and children that are false or null are left out. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Sets a text's right-to-left stretches apart, so that they do not reverse the numbers beside them. */
function isolated(child) {
  if (typeof child !== "string") return child;
  const parts = child.replace(DIRECTION_CONTROLS, "").split(RIGHT_TO_LEFT);
  if (parts.length === 1) return parts[0];
  const whole = document.createElement("bdi");
  whole.dir = "ltr";
  for (const [place, part] of parts.entries()) {
    const stretch = Object.assign(document.createElement("bdi"), { dir: "rtl", textContent: part });
    whole.append(place % 2 ? stretch : part);
  }
  return whole;
}

function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean).map(isolated));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A long list is cut short, with a button for the rest. */
function bullets(lines, most = LINES_SHOWN) {
  if (lines.length === 0) return false;
  const showAll = () => list.replaceWith(bullets(lines, Infinity));
  const rest = lines.length > most && linkButton(`Show all ${counted(lines.length, "line")}`, showAll);
  const list = html(
    "ul",
    {},
    [...lines.slice(0, most), rest].filter(Boolean).map((line) => html("li", {}, line)),
  );
  return list;
}

function notice(tone, ...children) {
  return html("div", { class: `notice ${tone}` }, children);
}

function titledCard(title, ...children) {
  return html("section", { class: "card" }, html("h2", {}, title), children);
}

function collapsible(summary, ...children) {
  return html("details", {}, html("summary", {}, summary), children);
}

function field(label, attributes) {
  return html(
    "label",
    { class: "field" },
    html("span", {}, label),
    html("input", { required: true, ...attributes }),
  );
}

function submitButton(label) {
  return html("button", { class: "primary" }, label);
}

function linkButton(label, onclick) {
  return html("button", { type: "button", class: "link", onclick }, label);
}

/** `act` gets the form's values. An error that it throws is shown in the form. */
function form(act, ...children) {
  const problem = html("p", { class: "problem", role: "alert" });
  const controls = html("fieldset", {}, children);
  async function onsubmit(event) {
    event.preventDefault();
    const values = new FormData(event.target);
    const focused = document.activeElement;
    setChildren(problem);
    controls.disabled = true;
    try {
      await act(values);
    } catch (error) {
      setChildren(problem, error.message);
    }
    controls.disabled = false;
    focused.focus();
  }
  return html("form", { onsubmit }, controls, problem);
}

function nameField(value) {
  return field("Your e-mail address, or the name that you agreed with the author", {
    name: "name",
    value,
    pattern: page.name_pattern,
    title: "One word without spaces, commas or quotation marks, such as an e-mail address.",
    autocapitalize: "none",
    spellcheck: "false",
  });
}

/** A gate's or a screen's name, as words. */
function titleOf(name) {
  return name[0].toUpperCase() + name.slice(1).replace(/[-_]/g, " ");
}

function counted(count, singular) {
  return `${count.toLocaleString("en")} ${singular}${count === 1 ? "" : "s"}`;
}

function asJson(value) {
  return `${JSON.stringify(value, null, 2)}\n`;
}

/** Saves a value among the browser's downloads, and returns the file's name. */
function download(words, value) {
  const name = `${words.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 100)}.json`;
  const href = URL.createObjectURL(new Blob([asJson(value)], { type: "application/json" }));
  html("a", { href, download: name }).click();
  return name;
}

function showError(words) {
  setChildren(document.getElementById("trouble"), words).hidden = false;
}

/** Starts a screen reader and the Tab key at the top of what has just been shown. */
function showMain(content) {
  setChildren(document.getElementById("main"), content);
  window.scrollTo(0, 0);
  const heading = content.querySelector("h1");
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
}
