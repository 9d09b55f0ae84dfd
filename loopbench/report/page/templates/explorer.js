// Draws what explorer.py describes. Texts are only ever set as textContent, so they stay text.
"use strict";
(() => {
  const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"];
  const GREY = "#b5b5b5", PALE = "#ececec", CHARACTER = 7.2, REACH = 24;
  const HINT = "Point at a dot, a blue line or a bar to see what happened there, and its source line.";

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

  function ticks(end, most) {
    const rough = end / most, power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].find(n => n * power >= rough) * power;
    return Array.from({length: Math.floor(end / step) + 1}, (_, n) => +(n * step).toPrecision(6));
  }
  const wholeTicks = (end, most) => ticks(Math.max(end, most), most).filter(n => n <= end);

  // Marks are often too thin to hit, so the nearest one answers. Arrow keys walk through them.
  function canvas(parent, title, height, tell) {
    add(parent, "p", {class: "caption"}, title);
    const width = parent.clientWidth, marks = [];
    const svg = add(parent, "svg", {width, height, tabindex: 0, role: "img", "aria-label": title});
    let at = -1;
    const pick = number => tell(...marks[at = number]);
    function point(event) {
      const gaps = marks.map(([shape]) => {
        const box = shape.getBoundingClientRect(), {clientX: x, clientY: y} = event;
        const middle = Math.hypot(x - box.x - box.width / 2, y - box.y - box.height / 2);
        return middle / 1000 + Math.hypot(
          Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));
      });
      const nearest = Math.min(...gaps);
      if (nearest < REACH) pick(gaps.indexOf(nearest));
    }
    svg.addEventListener("pointermove", point);
    svg.addEventListener("pointerdown", point);
    svg.addEventListener("keydown", event => {
      const step = {ArrowRight: 1, ArrowLeft: -1}[event.key];
      if (step && marks.length) pick(Math.max(0, Math.min(marks.length - 1, at + step)));
    });
    const mark = (item, tag, attributes) =>
      marks.push([add(svg, tag, {...attributes, class: "mark"}), item]);
    const write = (x, y, text, anchor = "middle", more = {}) =>
      add(svg, "text", {x, y, "text-anchor": anchor, ...more}, text);
    return {svg, width, mark, write};
  }

  function drawCall(parent, p, call, slots, tell) {
    const title = `At parallel_iterations=${p}, ${call.title}`;
    const {svg, width, mark, write} = canvas(parent, title, 22 * call.lanes.length + 2, tell);
    const names = call.lanes.map(lane => tail(lane, Math.floor(width / 4 / CHARACTER)));
    const left = 10 + CHARACTER * largest(names.map(name => name.length));
    const pitch = Math.min(44, (width - left) / slots), r = Math.max(2, Math.min(9, pitch / 2));
    const x = n => left + pitch * (n + 0.5), y = lane => 12 + 22 * lane;
    names.forEach((name, lane) => {
      write(left - 6, y(lane), name, "end");
      add(svg, "line", {x1: left, x2: left + pitch * slots, y1: y(lane), y2: y(lane), stroke: PALE});
    });
    const numbered = 2 * r >= 5 + 4.5 * largest(call.dots.map(dot => dot.iteration.length));
    const points = call.dots.map((dot, n) => `${x(n)},${y(dot.lane)}`).join(" ");
    add(svg, "polyline", {points, fill: "none", stroke: GREY});
    call.dots.forEach((dot, n) => {
      mark(dot, "circle", {cx: x(n), cy: y(dot.lane), r, fill: COLOURS[dot.lane]});
      if (numbered)
        write(x(n), y(dot.lane), dot.iteration, "middle", {class: dot.lane ? "on-light" : "on-dark"});
    });
    return numbered;
  }

  function drawRegion(parent, {title, lanes, low, high, steps}, tell) {
    const {svg, width, mark, write} = canvas(parent, title, 190, tell);
    const columns = low.length - 1, rows = high[columns];
    const x = n => 40 + n * Math.min(width - 50, 200) / columns, y = n => 156 - n * 148 / rows;
    const line = (a, b, c, d) => ({x1: x(a), y1: y(b), x2: x(c), y2: y(d)});
    for (let k = 1; k <= columns; k++) {
      const height = Math.max(0, y(low[k]) - y(high[k - 1]));
      add(svg, "rect", {x: x(k - 1), y: y(high[k - 1]), width: x(1) - x(0), height, fill: PALE});
    }
    for (let k = 0; k <= columns; k++) {
      add(svg, "line", {...line(k, low[k], k, high[k]), stroke: GREY});
      for (let row = low[k]; k && row <= high[k - 1]; row++)
        add(svg, "line", {...line(k - 1, row, k, row), stroke: GREY});
    }
    for (const step of steps) {
      const ends = line(step.across, step.up, step.across + 1 - step.lane, step.up + step.lane);
      mark(step, "line", {...ends, stroke: COLOURS[0], "stroke-width": 1.5 + 3.5 * step.share});
    }
    wholeTicks(columns, 5).forEach(n => write(x(n), 168, n));
    wholeTicks(rows, 5).forEach(n => write(32, y(n), n, "end"));
    write(x(columns / 2), 183, `prints of ${tail(lanes[0], 18)}`);
    write(-82, 7, `prints of ${tail(lanes[1], 14)}`, "middle", {transform: "rotate(-90)"});
  }

  function drawChart(parent, {title, rows, lanes, bars}, block, tell) {
    const {svg, width, mark, write} = canvas(parent, title, 190, tell);
    const every = block.shares_axis ? block.settings.flatMap(drawn => drawn.chart?.bars ?? []) : bars;
    const end = largest(every.map(bar => bar.start + bar.length)) || 1e-6;
    const count = largest(bars.map(bar => bar.row)) + 1, pitch = Math.min(24, 152 / count);
    const x = time => 40 + time / end * (width - 56), y = row => 4 + pitch * row;
    const box = (row, from, to) =>
      ({x: x(from), y: y(row), width: Math.max(1.5, x(to) - x(from)), height: pitch * 0.8});
    for (const row of new Set(rows === "iteration" ? bars.map(bar => bar.row) : [])) {
      const own = bars.filter(bar => bar.row === row);
      const last = largest(own.map(bar => bar.start + bar.length));
      add(svg, "rect", {...box(row, own[0].start, last), fill: PALE});
    }
    for (const bar of bars)
      mark(bar, "rect", {...box(bar.row, bar.start, bar.start + bar.length), fill: COLOURS[bar.lane] ?? GREY});
    add(svg, "line", {x1: x(0), x2: x(end), y1: 158, y2: 158, stroke: GREY});
    ticks(end * block.scale, 5).forEach(time => write(x(time / block.scale), 168, time));
    wholeTicks(count - 1, 6).forEach(row => write(32, y(row + 0.4), row, "end"));
    write(x(end / 2), 183, `time (${block.unit})`);
    write(-82, 7, rows, "middle", {transform: "rotate(-90)"});
    const key = add(parent, "p", {class: "key"});
    lanes.forEach((lane, n) => add(key, "span", {style: `--colour: ${COLOURS[n]}`}, tail(lane, 28)));
  }

  // Scrolls a long listing, and leaves the page where it is.
  function reveal(line) {
    const box = line?.parentElement, depth = line?.offsetTop - box?.scrollTop;
    if (depth < 0 || depth > box?.clientHeight * 0.8) box.scrollTop += depth - box.clientHeight / 2;
  }

  function explore(root) {
    const {blocks, first, sources} = JSON.parse(root.querySelector("script").textContent);
    const section = root.closest("section"), live = add(root, "div", {class: "live"});
    const controls = add(live, "div", {class: "controls"});
    const buttons = add(controls, "div", {role: "group", "aria-label": "parallel_iterations"});
    const facts = add(live, "p", {class: "facts"}), drawing = add(live, "div");
    const readout = add(live, "p", {class: "readout", "aria-live": "polite"});
    let block = blocks[first], setting = null;

    const lineOf = source =>
      [...section.querySelectorAll("[data-place]")].find(line => line.dataset.place === source?.place);

    function tell(shape, item) {
      section.querySelectorAll(".pointed").forEach(shown => shown.classList.remove("pointed"));
      readout.textContent = item?.says ?? HINT;
      shape?.classList.add("pointed");
      const source = sources[item?.source];
      if (!source) return;
      add(readout, "code", {}, `${source.place}  ${source.text}`);
      const line = lineOf(source);
      line?.classList.add("pointed");
      reveal(line);
    }

    function draw() {
      for (const button of buttons.querySelectorAll("button"))
        button.setAttribute("aria-pressed", button.textContent === String(setting.parallel_iterations));
      facts.textContent = setting.facts;
      drawing.replaceChildren();
      const [lowest] = block.settings, orders = add(drawing, "div", {class: "orders"});
      const calls = [
        ...(setting === lowest || !setting.calls.length ? [] : lowest.calls.slice(0, 1)).map(c => [lowest.parallel_iterations, c]),
        ...setting.calls.map(call => [setting.parallel_iterations, call]),
      ];
      const slots = largest(calls.map(([, call]) => call.dots.length));
      const numbered = calls.map(([p, call]) => drawCall(orders, p, call, slots, tell));
      const numbers = numbered.includes(true) ? " A dot's number is its iteration." : "";
      if (calls.length) add(orders, "p", {class: "key"}, `Each order reads from left to right.${numbers}`);
      const pair = add(drawing, "div", {class: "pair"});
      const lattice = setting.region && add(pair, "div", {class: "lattice"});
      const timeline = setting.chart && add(pair, "div", {class: "timeline"});
      if (lattice) drawRegion(lattice, setting.region, tell);
      if (timeline) drawChart(timeline, setting.chart, block, tell);
      readout.hidden = !drawing.querySelector(".mark");
      tell();
    }

    function choose(chosen) {
      block = chosen;
      setting = block.settings.find(other => other.parallel_iterations === setting?.parallel_iterations)
        ?? block.settings.findLast(other => other.calls.length || other.chart) ?? block.settings.at(-1);
      buttons.replaceChildren();
      add(buttons, "code", {}, "parallel_iterations");
      for (const offered of block.settings)
        add(buttons, "button", {type: "button"}, offered.parallel_iterations)
          .onclick = () => { setting = offered; draw(); };
      draw();
    }

    if (blocks.length > 1) {
      const menu = add(controls, "select", {"aria-label": "Mode, params and threads"});
      blocks.forEach(offered => add(menu, "option", {}, offered.label));
      menu.selectedIndex = first;
      menu.onchange = () => choose(blocks[menu.selectedIndex]);
    } else {
      add(controls, "small", {}, block.label);
    }
    root.classList.add("running");
    reveal(lineOf(sources[0]));
    choose(block);
    let width = live.clientWidth;
    new ResizeObserver(() => {
      if (live.clientWidth && live.clientWidth !== width) { width = live.clientWidth; draw(); }
    }).observe(live);
  }

  reveal(document.querySelector(".marked"));
  document.querySelectorAll(".explorer:has(> script)").forEach(explore);
})();
