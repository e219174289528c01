// Numbers as people type them, with either decimal mark.

/** The decimal mark of the browser's language. */
export const localMark = (1.5).toLocaleString(navigator.language).includes(",") ? "," : ".";

const NUMBER = /^([-+]?)([\d.,'’ ]*\d[.,]?)(e[-+]?\d+)?$/i;
// In threes, or as in India's 12,34,567.
const GROUPED = /^([1-9]\d{0,2}([.,'’ ])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})$/;
const TWO_WAYS = /^([1-9]\d{0,2})([.,])(\d{3})$/;

/**
 * The number that `text` spells, or null if it is something else, such as 25% or 09:30.
 *
 * 1,234 and 1.234 can be read two ways. Each is a fraction where its mark is `decimalMark`, and is otherwise refused.
 */
export function readNumber(text, decimalMark = localMark) {
  const match = NUMBER.exec(text.trim().replace("−", "-").replace(/\s/g, " "));
  if (!match) return null;
  const [, sign, digits, exponent = ""] = match;
  const [, thousands, mark, rest] = TWO_WAYS.exec(digits) ?? [];
  if (mark && mark !== decimalMark) {
    const [whole, fraction] = [sign + thousands + rest, sign + thousands + decimalMark + rest];
    throw new RangeError(`${text.trim()} can be read two ways. Write ${whole}${exponent} or ${fraction}${exponent}.`);
  }
  // The last mark is the decimal one, unless it also stands earlier.
  const at = Math.max(digits.lastIndexOf("."), digits.lastIndexOf(","));
  const hasFraction = at >= 0 && digits.indexOf(digits[at]) === at;
  const [whole, fraction] = hasFraction ? [digits.slice(0, at), digits.slice(at + 1)] : [digits, ""];
  const value = Number(`${sign}0${whole.replace(/\D/g, "")}.${fraction}${exponent}`);
  if (!(/^\d*$/.test(whole) || GROUPED.test(whole)) || !Number.isFinite(value)) {
    throw new RangeError(`${text.trim()} is not a number.`);
  }
  return value;
}
