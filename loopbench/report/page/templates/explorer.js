// Works the explorer: fills explorer.html with what report/page/explorer/ packed.
(() => {
  const {add} = drawing;
  const REACH = 24;  // pixels; marks are often too thin to hit, so the nearest one answers
  const SIDEWAYS = {ArrowLeft: -1, ArrowRight: 1}, UPRIGHT = {ArrowUp: -1, ArrowDown: 1};
  const steppers = new Map();  // by each explorer's element
  const stepOf = (event, keys) =>
    event.altKey || event.ctrlKey || event.metaKey || event.shiftKey ? 0 : keys[event.key] ?? 0;

  function unpacked(base64) {
    const bytes = Uint8Array.from(atob(base64), character => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  // Scrolls the box around the element, and leaves the page where it is.
  function reveal(element, sideways = true) {
    const box = element?.closest("pre, .track");
    if (!box) return;
    const inner = element.getBoundingClientRect(), outer = box.getBoundingClientRect();
    const down = inner.top - outer.top, along = inner.left - outer.left;
    if (down < 0 || down > box.clientHeight - 20) box.scrollTop += down - box.clientHeight / 2;
    if (sideways && (along < 0 || along > box.clientWidth - 20)) box.scrollLeft += along - box.clientWidth / 3;
  }

  function nearest(marks, {clientX: x, clientY: y}) {
    let best = -1, least = REACH;
    marks.forEach(({shape}, n) => {
      const box = shape.getBoundingClientRect();
      const middle = Math.hypot(x - box.x - box.width / 2, y - box.y - box.height / 2);
      const gap = middle / 1000 + Math.hypot(
        Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));
      if (gap < least) [best, least] = [n, gap];
    });
    return best;
  }

  // Marks one thing at a time, wherever it shows: drawing, printed text, source and readout.
  function pointing(root, sources) {
    const page = root.closest("section").querySelector(".listing") ? root.closest("section") : document;
    const lines = [...page.querySelectorAll("[data-place]")];
    const linesOf = source => lines.filter(line => line.dataset.place === source?.place);
    const hints = new Map([...root.querySelectorAll(".readout")].map(box => [box, box.textContent]));
    let pointed = [];

    function clear() {
      pointed.forEach(element => element.classList.remove("pointed"));
      hints.forEach((hint, box) => { if (box.textContent !== hint) box.textContent = hint; });
    }

    function tell({item, shape, span}, readout, under) {
      clear();
      const source = sources[item.source], quoted = linesOf(source);
      readout.textContent = item.says;
      if (source) add(readout, "code", {}, `${source.place}  ${source.text}`);
      pointed = [shape, span, ...quoted].filter(Boolean);
      pointed.forEach(element => element.classList.add("pointed"));
      // What is under the pointer must not move away from it.
      pointed.filter(element => !under?.contains(element))
        .forEach(element => reveal(element, !quoted.includes(element)));
    }

    // The boxes show the same marks. `keys` walk through them.
    function group(boxes, readout, keys) {
      let marks = [], at = -1;
      const pick = (n, under) => { if (marks[n]) tell(marks[at = n], readout, under); };
      for (const box of boxes) {
        box.onpointermove = box.onpointerdown = event => pick(box.matches("pre")
          ? marks.findIndex(mark => mark.span === event.target) : nearest(marks, event), box);
        box.onfocus = () => box.matches(":focus-visible") && pick(Math.max(at, 0));
        box.onkeydown = event => {
          const step = stepOf(event, keys);
          if (!step) return;
          event.preventDefault();
          pick(Math.max(0, Math.min(marks.length - 1, at + step)));
        };
      }
      return drawn => { marks = drawn; at = -1; };
    }

    linesOf(sources[0]).forEach(line => line.closest("pre").querySelector(".marked") || reveal(line, false));
    return {clear, group};
  }

  function printsOf(order, lanes, prints) {
    const rows = new Map(lanes.map(({name}, n) => [name, n]));
    let place = 0;
    return order.steps.map(step => {
      const made = prints[place += step];
      return {...made, lane: rows.get(made.label) ?? lanes.length - 1};
    });
  }

  function writeText(box, gaps, marks, lanes) {
    box.replaceChildren();
    marks.forEach((mark, n) => {
      box.append(gaps[n]);
      const style = `--colour: ${lanes[mark.item.lane].colour}`;
      mark.span = add(box, "span", {style}, mark.item.text);
      mark.span.classList.toggle("torn", n > 0 && !gaps[n].includes("\n"));
    });
    box.append(gaps.at(-1));
  }

  function explore(root, {blocks, first_block, first_setting, prints, sources, left_out, colours}) {
    root.prepend(document.querySelector("#explorer-parts").content.cloneNode(true));
    root.classList.add("running");
    root.style.setProperty("--explorer-torn", colours.torn);
    const part = name => root.querySelector(`.${name}`);
    const say = (name, text) => { part(name).textContent = text; };
    const offer = (name, wanted) => !(part(name).hidden = !wanted);
    const {clear, group} = pointing(root, sources), allKeys = {...SIDEWAYS, ...UPRIGHT};
    const markOrder = group([part("order"), part("printed")], part("of-prints"), UPRIGHT);
    const markLowest = group([part("lowest")], part("of-prints"), UPRIGHT);
    const markOps = group([part("ops")], part("of-charts"), allKeys);
    const markLattice = group([part("lattice")], part("of-charts"), allKeys);
    const markTimeline = group([part("timeline")], part("of-charts"), allKeys);
    let block, setting, at;  // `at` counts through the orders seen, and on through the unseen
    let showsUntypical = false;

    function drawOrder() {
      const {lanes, seen, unseen, replaying} = setting.orders;
      const isSeen = at < seen.length, order = isSeen ? seen[at] : unseen[at - seen.length];
      const dots = printsOf(order, lanes, prints), marks = drawing.order(part("order"), lanes, dots);
      say("order-title", order.title);
      const [min, end] = isSeen ? [0, seen.length] : [seen.length, seen.length + unseen.length];
      Object.assign(part("slider"), {min, max: end - 1, value: at, ariaValueText: order.title});
      part("to-seen").ariaPressed = isSeen;
      part("to-unseen").ariaPressed = !isSeen;
      // A box that is about to be hidden would take the focus, and so the arrow keys, with it.
      if (part(isSeen ? "forcing" : "text").contains(document.activeElement))
        part("order").focus({preventScroll: true});
      if (offer("text", isSeen)) {
        say("text-title", order.text_title);
        writeText(part("printed"), order.gaps, marks, lanes);
        offer("torn-key", part("printed").querySelector(".torn"));
      }
      if (offer("forcing", !isSeen)) {
        const command = replaying.command && order.argument && `${replaying.command} ${order.argument}`;
        offer("runnable", command);
        offer("unspellable", replaying.command && !command);
        say("command", part("copy").dataset.copy = command);
        say("command-note", replaying.note);
      }
      markOrder(marks);
      if (setting.lattice)
        markLattice(drawing.lattice(part("lattice"), setting.lattice, dots.map(dot => dot.label), lanes));
      clear();
    }

    function drawSetting() {
      const {orders, ops, lattice, timeline} = setting, [lowest] = block.settings;
      for (const button of part("settings").children)
        button.ariaPressed = button.textContent === String(setting.parallel_iterations);
      say("facts", setting.facts);
      say("left-out", `${orders?.notes ?? ""} ${left_out}`.trim());
      offer("of-charts", ops || lattice || timeline);
      for (const [name, drawn] of Object.entries({ops, lattice, timeline}))
        if (offer(`with-${name}`, drawn)) say(`${name}-title`, part(name).ariaLabel = drawn.title);
      if (ops) markOps(drawing.order(part("ops"), ops.lanes, ops.dots));
      if (offer("timeline", timeline)) {
        markTimeline(drawing.timeline(part("timeline"), timeline, block, colours));
        offer("timeline", !offer("untypical", timeline.is_untypical && !showsUntypical));
      }
      if (!offer("orders", orders)) return clear();
      offer("stepper", orders.seen.length + orders.unseen.length > 1);
      offer("kinds", orders.unseen.length);
      if (offer("with-lowest", setting !== lowest && lowest.orders)) {
        const {lanes, seen} = lowest.orders, which = seen.length > 1 ? "commonest" : "one";
        say("lowest-title", `To compare: the ${which} order seen at parallel_iterations=${lowest.parallel_iterations}`);
        markLowest(drawing.order(part("lowest"), lanes, printsOf(seen[0], lanes, prints)));
      }
      drawOrder();
    }

    function chooseSetting(chosen) {
      setting = chosen;
      at = setting.orders?.first;
      drawSetting();
    }

    function chooseBlock(chosen, wanted) {
      block = chosen;
      part("settings").replaceChildren();
      for (const offered of block.settings)
        add(part("settings"), "button", {type: "button"}, offered.parallel_iterations)
          .onclick = () => chooseSetting(offered);
      chooseSetting(block.settings.find(other => other.parallel_iterations === wanted)
        ?? block.settings.findLast(other => other.orders || other.timeline) ?? block.settings.at(-1));
    }

    function goTo(place) {
      if (!setting.orders) return;
      const count = setting.orders.seen.length + setting.orders.unseen.length;
      at = (place + count) % count;
      drawOrder();
    }

    part("previous").onclick = () => goTo(at - 1);
    part("next").onclick = () => goTo(at + 1);
    part("to-seen").onclick = () => goTo(0);
    part("to-unseen").onclick = () => goTo(setting.orders.seen.length);
    part("slider").oninput = event => goTo(event.target.valueAsNumber);
    part("show-timeline").onclick = () => {
      showsUntypical = true;
      drawSetting();
      part("timeline").focus();
    };
    steppers.set(root, step => goTo(at + step));

    const menu = part("blocks");
    blocks.forEach(offered => add(menu, "option", {}, offered.label));
    menu.selectedIndex = first_block;
    menu.onchange = () => chooseBlock(blocks[menu.selectedIndex], setting.parallel_iterations);
    if (!offer("blocks", blocks.length > 1)) say("only-block", blocks[0].label);
    chooseBlock(blocks[first_block], first_setting);

    let width = root.clientWidth;
    new ResizeObserver(() => {
      if (!root.clientWidth || root.clientWidth === width) return;
      width = root.clientWidth;
      requestAnimationFrame(drawSetting);  // drawing changes the height that is being observed
    }).observe(root);
  }

  // The arrow keys need no click first: they go to the explorer that has the focus, or is in view.
  function keyedExplorer(target) {
    const height = root => {
      const {top, bottom} = root.querySelector(".orders").getBoundingClientRect();
      return Math.min(bottom, innerHeight) - Math.max(top, 0);
    };
    if (target.closest("input:not(.slider), select, .scroll, .listing, .raw, .command")) return null;
    return target.closest(".running")
      ?? [...steppers.keys()].filter(root => height(root) > 0).sort((a, b) => height(b) - height(a))[0];
  }

  document.addEventListener("keydown", event => {
    const step = stepOf(event, SIDEWAYS);
    const root = step && !event.defaultPrevented && keyedExplorer(event.target);
    if (!root) return;
    event.preventDefault();
    steppers.get(root)(step);
  });

  reveal(document.querySelector(".marked"), false);
  for (const root of document.querySelectorAll(".explorer[data-packed]"))
    unpacked(root.dataset.packed).then(exploration => explore(root, exploration));
})();
