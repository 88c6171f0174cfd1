"use strict";
const causes = JSON.parse(document.getElementById("constants").textContent);
const transforms = { log1p: Math.log1p, arcsinh: Math.asinh };
const byId = (id) => document.getElementById(id);
const fields = Array.from(document.querySelectorAll("[id^=field-]"), (_, i) => byId(`field-${i}`));
const say = (i, text) => { byId(`problem-${i}`).textContent = text; };

// Returns a number, null for a blank, or NaN. A comma could mark decimals or thousands.
function read(field) {
  const text = field.value.trim().replace("\u2212", "-");
  if (text === "") return null;
  const valid = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text));
  return valid ? Number(text) : NaN;
}

function share(term, value, unusual) {
  if (term.levels) return value === null ? term.blank : term.levels[value];
  if (value === null) {
    if (term.blank === null) say(term.field, "This model needs a value here.");
    return term.coefficient * (term.blank ?? NaN);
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
  return term.coefficient * kept;
}

function risk(cause, values, unusual) {
  let sum = cause.constant;
  for (const view of cause.views) {
    if (view.fields.every((i) => values[i] === null)) continue;
    sum += view.constant;
    for (const term of view.terms) sum += share(term, values[term.field], unusual);
  }
  return sum;
}

function percent(chance) {
  if (chance === null) return "beyond follow-up";
  if (chance > 0.995) return "over 99%";
  return chance < 0.005 ? "under 1%" : `${(100 * chance).toFixed(0)}%`;
}

function update() {
  const values = fields.map(read), unusual = new Set();
  fields.forEach((_, i) => say(i, ""));
  const risks = causes.map((cause) => risk(cause, values, unusual));
  const blanks = values.filter((value) => value === null).length;
  const stratum = byId("stratum")?.value ?? "0";
  const obstacle = blanks === values.length ? "Enter the patient's values."
    : risks.some(Number.isNaN) ? "Correct the marked values."
    : stratum === "" ? "Choose the patient's group." : "";
  document.querySelectorAll("output.chance").forEach((output, time) => {
    output.textContent = "\u2013";
    delete output.dataset.exact;
    if (obstacle) return;
    const baselines = causes.map((cause) => cause.survival[stratum][time]);
    const chance = baselines.includes(null) ? null
      : baselines.reduce((product, baseline, k) => product * baseline ** Math.exp(risks[k]), 1);
    output.textContent = percent(chance);
    if (chance !== null) output.dataset.exact = chance;
  });
  byId("status").textContent = obstacle || [
    causes.length === 1 && `Risk score ${risks[0].toFixed(3).replace("-", "\u2212")}.`,
    blanks && `${blanks} of ${values.length} values are blank, and count as average.`,
    unusual.size && `${unusual.size} ${unusual.size > 1 ? "values are" : "value is"} unusual.`,
  ].filter(Boolean).join(" ");
}

const form = document.querySelector("form");
form.addEventListener("input", update);
form.addEventListener("reset", () => setTimeout(update));
form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("pageshow", update);
