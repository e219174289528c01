// Numbers as people read them, by the rules of report/figures.py.

// Digits past these are mostly the rounding error of a fit.
const RELIABLE_DIGITS = 12;
const MOST_DECIMALS = 10;

/** `digits` significant digits, except that a whole part is never rounded: 1,234,567 and 0.001235. */
export function figure(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size >= 10 ** (digits - 1) && size < 1e12) return written(value, { maximumFractionDigits: 0 });
  const isExtreme = size >= Math.max(1e12, 10 ** digits) || (size > 0 && Number(size.toPrecision(digits)) < 1e-4);
  return written(value, { maximumSignificantDigits: digits, notation: isExtreme ? "scientific" : "standard" });
}

/**
 * The texts of one answer, all rounded at one decimal place, so that `baseline` and `contributions` add up to `total`
 * as shown and the ends of `interval` differ. Where no digits can part the ends, it is the total ± half the width.
 *
 * `noise` is the model's usual error. Near the average row every contribution is tiny beside it, and is shown so.
 * For a prediction that has no contributions, pass it as `baseline`.
 */
export function answerFigures({ baseline, contributions = [], interval, noise = 0 }) {
  const total = contributions.reduce((sum, part) => sum + part, baseline);
  const width = interval ? interval[1] - interval[0] : 0;
  const scale = largest([noise, ...contributions]) || largest([total]) / 100 || 1;
  const wanted = Math.max(0, decimalsFor(scale, 4), width > 0 ? decimalsFor(width, 3) : 0);
  const size = largest([total, baseline, ...contributions, ...(interval ?? [])]) || scale;
  let decimals = Math.min(wanted, decimalsFor(size, size < 1e12 ? RELIABLE_DIGITS : 15));

  // From here on a number is a whole count of the last decimal place.
  const scaled = (value) => shifted(value, decimals);
  const [sum, start, ...ends] = [total, baseline, ...(interval ?? [])].map((value) => Math.round(scaled(value)));
  let counts = [sum, start, ...ends, ...roundedToSum(contributions.map(scaled), sum - start)];
  while (decimals > 0 && counts.every((count) => count % 10 === 0)) {
    counts = counts.map((count) => count / 10);
    decimals -= 1;
  }

  const texts = counts.map((count) => fixed(shifted(count, -decimals), decimals));
  const first = 2 + ends.length;
  return {
    total: texts[0],
    baseline: texts[1],
    interval: interval && (ends[0] < ends[1] ? `${texts[2]} to ${texts[3]}` : `${texts[0]} ± ${figure(width / 2, 2)}`),
    contributions: texts.slice(first).map((text, index) => (counts[first + index] > 0 ? "+" : "") + text),
  };
}

/** Whole numbers near `values` that add up to `sum`, by the largest remainder method. A 0 stays 0. */
function roundedToSum(values, sum) {
  const counts = values.map(Math.round);
  const lacking = counts.reduce((left, count) => left - count, sum);
  const step = Math.sign(lacking);
  const remainder = (index) => step * (values[index] - counts[index]);
  const order = [...values.keys()].filter((index) => values[index]).sort((a, b) => remainder(b) - remainder(a));
  for (let moved = 0; moved < Math.abs(lacking); moved++) counts[order[moved % order.length]] += step;
  return counts;
}

const largest = (values) => Math.max(...values.map(Math.abs));

/** The decimal places at which `size` has `digits` significant digits. */
const decimalsFor = (size, digits) => digits - 1 - Math.floor(Math.log10(size));

/** value * 10 ** places, through its decimal digits, since the power may overflow and is seldom exact. */
function shifted(value, places) {
  const [digits, exponent] = value.toExponential().split("e");
  return Number(`${digits}e${Number(exponent) + places}`);
}

function fixed(value, decimals) {
  if (decimals < 0 || decimals > MOST_DECIMALS) return figure(value, 15);
  return written(value, { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

function written(value, options) {
  const text = (value + 0).toLocaleString("en", { roundingMode: "halfEven", ...options });
  return text.replaceAll("-", "−").toLowerCase();
}
