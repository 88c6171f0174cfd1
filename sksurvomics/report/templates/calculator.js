"use strict";
const causes = JSON.parse(document.getElementById("constants").textContent);
const transforms = { log1p: Math.log1p, arcsinh: Math.asinh };
const byId = (id) => document.getElementById(id);
const fields = Array.from(document.querySelectorAll("[id^=field-]"), (_, i) => byId(`field-${i}`));
const say = (i, text) => { byId(`problem-${i}`).textContent = text; };
const wasTested = (field) => field.closest("fieldset").querySelector(".measured");
const total = (values) => values.reduce((a, b) => a + b, 0);

// Returns a number, null for a blank, or NaN. A comma could mark decimals or thousands.
function read(field) {
  if (field.type === "checkbox") return wasTested(field).checked ? Number(field.checked) : null;
  const text = field.value.trim().replace("\u2212", "-");
  if (text === "") return null;
  const valid = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text));
  return valid ? Number(text) : NaN;
}

function share(term, value, unusual) {
  if (term.levels) return value === null ? term.blank : term.levels[value];
  const effect = (z) => term.coefficient * (term.knot === null ? z : Math.abs(z - term.knot));
  if (value === null) {
    if (term.blank === null) say(term.field, "This model needs a value here.");
    return effect(term.blank ?? NaN);
  }
  if (term.least !== null && value < term.least) {
    say(term.field, "This value cannot be negative.");
    return NaN;
  }
  const z = ((transforms[term.transform] ?? Number)(value) - term.centre) / term.scale;
  if (!Number.isFinite(z)) {
    say(term.field, Number.isNaN(value) ? "Type a number, such as 1250.5, with no comma."
      : "This value must be above \u22121.");
    return NaN;
  }
  const kept = Math.min(Math.max(z, term.lower ?? -Infinity), term.upper ?? Infinity);
  const scaled = term.centre !== 0 || term.scale !== 1;
  if (Math.abs(kept - z) > 1e-9 || (scaled && Math.abs(z) > 6 && Math.abs(z * term.scale) > 1)) {
    say(term.field, `Unusually ${z > 0 ? "high" : "low"}: check the unit.`
      + (kept === z ? "" : " It counts as the model's limit."));
    unusual.add(term.field);
  }
  return effect(kept);
}

function add(rows, values, unusual) {
  let sum = rows.constant;
  for (const view of rows.views) {
    if (view.fields.every((i) => values[i] === null)) continue;
    sum += view.constant;
    for (const term of view.terms) sum += share(term, values[term.field], unusual);
  }
  return sum;
}

// Returns a cause's risk, and what each period adds to it.
function risks(cause, values, unusual) {
  const sum = (name) => (name in cause.sums ? add(cause.sums[name], values, unusual) : 0);
  const products = Object.keys(cause.sums).filter((name) => name.startsWith("A"));
  const risk = sum("risk") + total(products.map((name) => sum(name) * sum(`B${name.slice(1)}`)));
  return { risk, changes: cause.periods.map((name) => (name === "risk" ? 0 : sum(name))) };
}

// Returns the cumulative hazard at each time; NaN beyond follow-up.
function hazards(baselines, { risk, changes }) {
  return baselines[0].map((_, step) => total(baselines.map(
    (survival, period) => -Math.log(survival[step] ?? NaN) * Math.exp(risk + changes[period]))));
}

// Shares out each fall in survival among the causes, by their hazards.
function incidence(own, all, last) {
  return total(own.slice(0, last + 1).map((_, step) => {
    const before = all[step - 1] ?? 0, rise = all[step] - before;
    if (rise === 0) return 0;
    return Math.exp(-before) * -Math.expm1(-rise) * (own[step] - (own[step - 1] ?? 0)) / rise;
  }));
}

function percent(chance) {
  if (Number.isNaN(chance)) return "beyond follow-up";
  if (chance > 0.995) return "over 99%";
  return chance < 0.005 ? "under 1%" : `${(100 * chance).toFixed(0)}%`;
}

function update() {
  const values = fields.map(read), unusual = new Set();
  fields.forEach((_, i) => say(i, ""));
  const found = causes.map((cause) => risks(cause, values, unusual));
  const blanks = values.filter((value) => value === null).length;
  const stratum = byId("stratum")?.value ?? "0";
  const obstacle = blanks === values.length ? "Enter the patient's values."
    : found.some(({ risk }) => Number.isNaN(risk)) ? "Correct the marked values."
    : stratum === "" ? "Choose the patient's group." : "";
  const each = obstacle ? [] : causes.map((cause, k) => hazards(cause.survival[stratum], found[k]));
  const all = each[0]?.map((_, step) => total(each.map((own) => own[step])));
  for (const output of document.querySelectorAll("output[data-step]")) {
    output.textContent = "\u2013";
    delete output.dataset.exact;
    if (obstacle) continue;
    const step = Number(output.dataset.step), own = each[output.dataset.cause];
    const chance = own ? incidence(own, all, step) : Math.exp(-all[step]);
    output.textContent = percent(chance);
    if (!Number.isNaN(chance)) output.dataset.exact = chance;
  }
  byId("status").textContent = obstacle || [
    causes.length === 1 && `Risk score ${found[0].risk.toFixed(3).replace("-", "\u2212")}.`,
    blanks && `${blanks} of ${values.length} values are blank, and count as average.`,
    unusual.size && `${unusual.size} ${unusual.size > 1 ? "values are" : "value is"} unusual.`,
  ].filter(Boolean).join(" ");
}

const form = document.querySelector("form");
form.addEventListener("input", ({ target }) => {
  if (target.checked) wasTested(target).checked = true;
  update();
});
form.addEventListener("reset", () => setTimeout(update));
form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("pageshow", update);
