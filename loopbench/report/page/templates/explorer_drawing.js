// The explorer's drawings. Each returns its marks, as {item, shape}, for explorer.js to point at.
// Texts are only ever set as textContent, so they stay text.
"use strict";
const drawing = (() => {
  const CHARACTER = 6.6, ROW = 24, LEAST_PITCH = 15;

  function add(parent, tag, attributes = {}, text = "") {
    const svg = tag === "svg" || parent instanceof SVGElement;
    const made = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return parent.appendChild(made);
  }

  // The end of an op's name says the most.
  const tail = (text, most) => text.length > most ? "…" + text.slice(1 - most) : text;
  const largest = numbers => numbers.reduce((a, b) => Math.max(a, b), 0);
  const write = (svg, x, y, text, anchor = "middle", more = {}) =>
    add(svg, "text", {x, y, "text-anchor": anchor, ...more}, text);

  function ticks(end, most) {
    const rough = end / most, power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].find(n => n * power >= rough) * power;
    return Array.from({length: Math.floor(end / step) + 1}, (_, n) => +(n * step).toPrecision(6));
  }
  const wholeTicks = (end, most) => ticks(Math.max(end, most), most).filter(n => n <= end);

  function key(parent, entries) {
    const line = add(parent, "p", {class: "swatches"});
    for (const {name, colour} of entries)
      add(line, "span", {style: `--colour: ${colour}`}, name);
  }

  // A row for each lane, whose name is its key. A long order scrolls, and the names stay.
  function order(parent, lanes, dots) {
    parent.replaceChildren();
    const height = ROW * lanes.length, y = lane => ROW * (lane + 0.5);
    const names = lanes.map(({name}) => tail(name, Math.floor(parent.clientWidth / 3 / CHARACTER)));
    const left = 10 + CHARACTER * largest(names.map(name => name.length));
    const axis = add(parent, "svg", {width: left, height, class: "names"});
    names.forEach((name, lane) => write(axis, left - 6, y(lane), name, "end"));
    const track = add(parent, "div", {class: "track", tabindex: -1});
    if (lanes.some(({name}, lane) => name !== names[lane]))
      add(parent, "p", {class: "caption"}, `From the top: ${lanes.map(({name}) => name).join("; ")}`);
    const digits = largest(dots.map(dot => dot.iteration.length));
    const least = Math.max(LEAST_PITCH, 5 + 5.5 * digits);
    const pitch = Math.max(least, Math.min(40, Math.floor(track.clientWidth / dots.length)));
    const width = pitch * dots.length, x = n => pitch * (n + 0.5);
    const svg = add(track, "svg", {width, height});
    lanes.forEach((_, lane) => add(svg, "line", {x2: width, y1: y(lane), y2: y(lane), class: "faint"}));
    add(svg, "polyline", {points: dots.map((dot, n) => `${x(n)},${y(dot.lane)}`).join(" "), class: "rule"});
    const wide = Math.max(least, Math.min(19, pitch)) - 1, high = Math.min(18, wide);
    return dots.map((item, n) => {
      const {colour, ink} = lanes[item.lane];
      const box = {x: x(n) - wide / 2, y: y(item.lane) - high / 2, width: wide, height: high};
      const shape = add(svg, "rect", {...box, rx: high / 2, fill: colour, class: "mark"});
      write(svg, x(n), y(item.lane), item.iteration, "middle", {class: "number", style: `fill: ${ink}`});
      return {item, shape};
    });
  }

  // `taken` has the label of each print of the order on show.
  function lattice(parent, {labels, low, high, steps}, taken, lanes) {
    parent.replaceChildren();
    const width = parent.clientWidth, svg = add(parent, "svg", {width, height: 190});
    const columns = low.length - 1, rows = high[columns];
    const x = n => 40 + n * Math.min(width - 50, 200) / columns, y = n => 156 - n * 148 / rows;
    const line = (a, b, c, d) => ({x1: x(a), y1: y(b), x2: x(c), y2: y(d)});
    for (let k = 1; k <= columns; k++) {
      const height = Math.max(0, y(low[k]) - y(high[k - 1]));
      add(svg, "rect", {x: x(k - 1), y: y(high[k - 1]), width: x(1) - x(0), height, class: "band"});
    }
    for (let k = 0; k <= columns; k++) {
      add(svg, "line", {...line(k, low[k], k, high[k]), class: "rule"});
      for (let row = low[k]; k && row <= high[k - 1]; row++)
        add(svg, "line", {...line(k - 1, row, k, row), class: "rule"});
    }
    const colourOf = label => (lanes.find(({name}) => name === label) ?? lanes.at(-1)).colour;
    const marks = steps.map(item => {
      const ends = line(item.across, item.up, item.across + 1 - item.lane, item.up + item.lane);
      const stroke = {stroke: colourOf(labels[item.lane]), "stroke-width": 1.5 + 3.5 * item.share};
      return {item, shape: add(svg, "line", {...ends, ...stroke, class: "mark"})};
    });
    const corner = [0, 0];
    for (const label of taken) {
      corner[labels.indexOf(label)]++;
      if (corner[0] > columns || corner[1] > rows) break;
      add(svg, "circle", {cx: x(corner[0]), cy: y(corner[1]), r: 2.8, class: "taken"});
    }
    wholeTicks(columns, 5).forEach(n => write(svg, x(n), 168, n));
    wholeTicks(rows, 5).forEach(n => write(svg, 32, y(n), n, "end"));
    write(svg, x(columns / 2), 183, `prints of ${tail(labels[0], 18)}`);
    write(svg, -82, 7, `prints of ${tail(labels[1], 14)}`, "middle", {transform: "rotate(-90)"});
    key(parent, [{name: "allowed", colour: "var(--explorer-band)"},
      ...labels.map(label => ({name: `print of ${label}`, colour: colourOf(label)})),
      {name: "dots: this order", colour: "currentColor"}]);
    return marks;
  }

  function timeline(parent, {rows, lanes, bars}, block, colours) {
    parent.replaceChildren();
    const width = parent.clientWidth, svg = add(parent, "svg", {width, height: 190});
    const every = block.shares_axis ? block.settings.flatMap(drawn => drawn.timeline?.bars ?? []) : bars;
    const end = largest(every.map(bar => bar.start + bar.length)) || 1e-6;
    const count = largest(bars.map(bar => bar.row)) + 1, pitch = Math.min(24, 152 / count);
    const x = time => 40 + time / end * (width - 56), y = row => 4 + pitch * row;
    const box = (row, from, to) =>
      ({x: x(from), y: y(row), width: Math.max(1.5, x(to) - x(from)), height: pitch * 0.8});
    const banded = new Set(rows === "iteration" ? bars.map(bar => bar.row) : []);
    for (const row of banded) {
      const own = bars.filter(bar => bar.row === row);
      const last = largest(own.map(bar => bar.start + bar.length));
      add(svg, "rect", {...box(row, own[0].start, last), class: "band"});
    }
    const marks = bars.map(item => {
      const fill = lanes[item.lane]?.colour ?? colours.other;
      const place = box(item.row, item.start, item.start + item.length);
      return {item, shape: add(svg, "rect", {...place, fill, class: "mark"})};
    });
    add(svg, "line", {x1: x(0), x2: x(end), y1: 158, y2: 158, class: "rule"});
    ticks(end * block.scale, 5).forEach(time => write(svg, x(time / block.scale), 168, time));
    wholeTicks(count - 1, 6).forEach(row => write(svg, 32, y(row + 0.4), row, "end"));
    write(svg, x(end / 2), 183, `time (${block.unit})`);
    write(svg, -82, 7, rows, "middle", {transform: "rotate(-90)"});
    key(parent, [...lanes.filter((_, n) => bars.some(bar => bar.lane === n)),
      ...bars.some(bar => bar.lane < 0) ? [{name: "other ops", colour: colours.other}] : [],
      ...banded.size ? [{name: "iteration under way", colour: "var(--explorer-band)"}] : []]);
    return marks;
  }

  return {add, order, lattice, timeline};
})();
