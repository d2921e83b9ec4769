// Works out each headline figure again from the counts beside it, and compares that with what the reader sees.
"use strict";

const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const weighted = (pairs) => sum(pairs.map(([value, count]) => value * count)) / sum(pairs.map(([, count]) => count));
const share = ([part, whole]) => part / whole;

function pairAgreement(sizes) {
  const runs = sum(sizes);
  return sum(sizes.map((size) => size * (size - 1))) / (runs * (runs - 1));
}

function allPass(passes, trials, k) {
  let chance = 1;
  for (let drawn = 0; drawn < Math.min(k, 1e5) && chance > 0; drawn++) chance *= (passes - drawn) / (trials - drawn);
  return chance;
}

// A tally is [passes, trials, tasks with those counts].
const overTasks = (tallies, trialsMin, figure) =>
  weighted(tallies.filter(([, trials]) => trials >= trialsMin).map(([c, n, tasks]) => [figure(c, n), tasks]));

const RULES = {
  agreement: (inputs) => mean(inputs.filter((sizes) => sum(sizes) > 1).map(pairAgreement)),
  shares: (inputs) => mean(inputs.map(share).filter(Number.isFinite)),
  gain: (before, after) => mean(before.map((counts, at) => share(after[at]) - share(counts)).filter(Number.isFinite)),
  pass_hat: (k, tallies) => overTasks(tallies, k, (c, n) => allPass(c, n, k)),
  pass_at: (k, tallies) => overTasks(tallies, k, (c, n) => 1 - allPass(n - c, n, k)),
  pass_shift: (k, base, other) => RULES.pass_hat(k, other) - RULES.pass_hat(k, base),
  gap(tallies) {
    const flips = overTasks(tallies, 2, (c, n) => 1 - pairAgreement([c, n - c]));
    const tasks = sum(tallies.map(([, , count]) => count));
    const disjointPairs = sum(tallies.map(([, trials, count]) => Math.floor(trials / 2) * count));
    return Math.min(1, 1.959964 * Math.sqrt((flips || 1 - 0.05 ** (1 / disjointPairs)) / tasks));
  },
  mean: weighted,
  ratio: (part, whole) => part / whole,
  sum,
  nonzero: (counts) => counts.filter(Boolean).length,
  sign_test(up, down) {
    let logChance = (up + down) * Math.log(0.5);
    let tail = 0;
    for (let hits = 0; hits <= Math.min(up, down, 1e6); hits++) {
      tail += Math.exp(logChance);
      logChance += Math.log((up + down - hits) / (hits + 1));
    }
    return Math.min(1, 2 * tail);
  },
};

// Returns what the counts give, in the units shown, if that is not what the page shows.
function discrepancy(figure) {
  try {
    const text = figure.textContent.replace("\u2212", "-").replaceAll(",", "");
    const [digits, decimals = ""] = text.match(/-?\d+(?:\.(\d+))?/);
    const value = RULES[figure.dataset.rule](...JSON.parse(figure.dataset.counts)) * (/%|pts|points/.test(text) ? 100 : 1);
    const matches = Math.abs(value - Number(digits)) <= 0.5 * 10 ** -decimals.length + 1e-6;
    return matches ? null : value.toFixed(decimals.length);
  } catch {
    return "nothing";
  }
}

function recount(article) {
  const figures = [...article.querySelectorAll("[data-rule]")];
  const wrong = [];
  for (const figure of figures) {
    const found = discrepancy(figure);
    if (found === null) continue;
    figure.classList.add("wrong");
    figure.title = `The counts give ${found}.`;
    wrong.push(`${figure.textContent} where they give ${found}`);
  }
  const status = article.querySelector(".recount");
  if (!status || !figures.length) return;
  status.classList.add(wrong.length ? "failed" : "passed");
  status.textContent = wrong.length
    ? `Check failed: the counts in this page do not match ${wrong.length} of ${figures.length} figures. ` +
      `It shows ${wrong.slice(0, 3).join("; ")}.`
    : `Recomputed in your browser from the counts in this page: ${figures.length} of ${figures.length} figures match.`;
  status.hidden = false;
}

document.querySelectorAll("article").forEach(recount);
