import { call } from "./api.js";
import * as chat from "./chat.js";
import * as speak from "./speak.js";
import * as talk from "./talk.js";
import * as transcribe from "./transcribe.js";

const PANELS = { transcribe, chat, speak, talk };
const tabs = [...document.querySelectorAll("[role=tab]")];
const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

function choose(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    panelOf(tab).hidden = tab !== chosen;
  }
  history.replaceState(null, "", `#${panelOf(chosen).id}`);
}

/** False if the server lacks one of its models. */
async function setUp(panel, models, failure) {
  const needs = panel.dataset.needs.split(" ");
  const flags = needs.filter((task) => !models[task]).map((task) => `--${task} MODEL`);
  panel.querySelector("fieldset").disabled = flags.length > 0;
  panel.querySelector(".models").textContent =
    failure ??
    (flags.length
      ? `Start the server with ${flags.join(" ")} for this.`
      : needs.map((task) => models[task].id).join(" · "));
  if (!flags.length) await PANELS[panel.id].setUp(panel, models);
  return !flags.length;
}

tabs.forEach((tab, index) => {
  tab.addEventListener("click", () => choose(tab));
  tab.addEventListener("keydown", (event) => {
    const place = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (place === undefined) return;
    choose(tabs.at(place));
    tabs.at(place).focus();
  });
});

const { data = [], failure } = await call("models").then(
  (response) => response.json(),
  (error) => ({ failure: error.message }),
);
const models = Object.fromEntries(data.map((model) => [model.task, model]));
const usable = await Promise.all(tabs.map((tab) => setUp(panelOf(tab), models, failure)));
choose(tabs.find((tab) => `#${panelOf(tab).id}` === location.hash) ?? tabs[usable.indexOf(true)] ?? tabs[0]);
