"use strict";
// Steps through the games in the page. A record's text only ever goes into textContent.

const byId = (id) => document.getElementById(id);
const set = JSON.parse(byId("game-data").textContent);
const area = set.height * set.width;
const colours = ["#2f6fb5", "#d9822b", "#3f9b62", "#8b5cb8"];
const mostPlanes = 64;
let game = set.games[0];
let fromMover = false;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Returns a function that tells whether a cell of a plane is set.
function cellsOf(position) {
  const bytes = atob(position.planes ?? "");
  return (plane, cell) => {
    const bit = plane * area + cell;
    return (bytes.charCodeAt(bit >> 3) >> (bit & 7)) & 1;
  };
}

// Tells whether the first two planes are the mover's pieces and the other's, and so change places with the mover.
function planesFollowMover() {
  let votes = 0;
  for (const [ply, position] of game.positions.slice(1).entries()) {
    const [before, now] = [cellsOf(game.positions[ply]), cellsOf(position)];
    for (let cell = 0; cell < area && position.mover !== game.positions[ply].mover; cell++) {
      votes += before(0, cell) * (now(1, cell) - now(0, cell));
    }
  }
  return set.planes >= 2 && votes > 0;
}

// Each player keeps one colour.
function colourOf(plane, position) {
  const swapped = fromMover && plane < 2 && position.mover !== game.positions[0].mover;
  return colours[(swapped ? 1 - plane : plane) % colours.length];
}

function drawPlanes(has, position) {
  for (const [plane, canvas] of [...byId("planes").querySelectorAll("canvas")].entries()) {
    const pen = canvas.getContext("2d");
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, set.width, set.height);
    pen.fillStyle = set.planes <= colours.length ? colourOf(plane, position) : colours[0];
    for (let cell = 0; cell < area; cell++) {
      if (has(plane, cell)) pen.fillRect(cell % set.width, Math.floor(cell / set.width), 1, 1);
    }
  }
}

// kZero's chess has the mover's six kinds of piece and then the other's, seen from the mover's side.
function drawChess(pen, side, has, position) {
  const whiteMoves = position.mover === game.positions[0].mover;
  pen.font = `${side * 0.82}px "DejaVu Sans", sans-serif`;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  pen.lineWidth = side / 16;
  pen.lineJoin = "round";
  for (let cell = 0; cell < area; cell++) {
    const x = cell % 8;
    const y = whiteMoves ? 7 - (cell >> 3) : cell >> 3;
    pen.fillStyle = (x + y) % 2 ? "#b58d68" : "#efdcbc";
    pen.fillRect(x * side, y * side, side, side);
    for (let plane = 0; plane < 12; plane++) {
      if (!has(plane, cell)) continue;
      const piece = "♟♞♝♜♛♚"[plane % 6] + "\ufe0e";
      pen.strokeStyle = "#222";
      pen.fillStyle = plane < 6 === whiteMoves ? "#fff" : "#222";
      if (plane < 6 === whiteMoves) pen.strokeText(piece, (x + 0.5) * side, (y + 0.56) * side);
      pen.fillText(piece, (x + 0.5) * side, (y + 0.56) * side);
    }
  }
}

// Lays the planes over each other, as a disc for the first that is set in each cell.
function drawDiscs(pen, side, has, position) {
  const planes = [...Array(Math.min(set.planes, mostPlanes)).keys()];
  const cells = [...Array(area).keys()];
  const marking = planes.filter((plane) => cells.some((cell) => !has(plane, cell)));
  pen.fillStyle = "#e9e7e1";
  pen.fillRect(0, 0, set.width * side, set.height * side);
  pen.font = `${side * 0.4}px sans-serif`;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  for (const cell of cells) {
    const plane = marking.find((each) => has(each, cell));
    const x = ((cell % set.width) + 0.5) * side;
    const y = (Math.floor(cell / set.width) + 0.5) * side;
    pen.beginPath();
    pen.arc(x, y, side * 0.42, 0, 2 * Math.PI);
    pen.fillStyle = plane === undefined ? "#fff" : colourOf(plane, position);
    pen.fill();
    pen.fillStyle = "#fff";
    if (plane !== undefined && set.planes > colours.length) pen.fillText(plane, x, y);
  }
}

function drawPolicy(position) {
  const bars = byId("policy");
  bars.replaceChildren();
  for (const [move, weight] of position.policy) {
    const played = move === position.move ? "played" : "";
    add(bars, "span", played ? `${move}, played` : move, played);
    add(bars, "i", "", played).style.width = `${(100 * weight) / (position.policy[0][1] || 1)}%`;
    add(bars, "span", `${(100 * weight).toFixed(1)}%`, played);
  }
  const visits = position.visits ? `, ${position.visits} visits` : "";
  byId("search").textContent = position.final ? "none: the game is over" : `${position.legal} legal moves${visits}`;
}

const across = (ply) => (100 * ply) / Math.max(1, game.positions.length - 1);

function valuePath(member) {
  const points = game.positions.flatMap((position, ply) => {
    const sign = position.mover === game.positions[0].mover ? 1 : -1;
    return position[member] === null ? [] : [`${across(ply)} ${50 - 50 * sign * position[member]}`];
  });
  return points.length ? `M${points.join("L")}` : "";
}

function show(wanted) {
  const ply = Math.max(0, Math.min(wanted, game.positions.length - 1));
  const position = game.positions[ply];
  const has = cellsOf(position);
  const board = byId("board");
  byId("ply").value = ply;
  byId("status").textContent = position.final
    ? `After ${ply} moves: the final position`
    : `Move ${ply + 1}: player ${position.mover}${position.move < 0 ? "" : ` plays ${position.move}`}`;
  byId("cursor").setAttribute("d", `M${across(ply)} 0V100`);
  (set.chess ? drawChess : drawDiscs)(board.getContext("2d"), board.width / set.width, has, position);
  drawPlanes(has, position);
  drawPolicy(position);
}

function choose(index) {
  game = set.games[index];
  fromMover = planesFollowMover();
  byId("ply").max = byId("moves").textContent = game.positions.length - 1;
  byId("result").textContent = game.result;
  byId("search-line").setAttribute("d", valuePath("search"));
  byId("net-line").setAttribute("d", valuePath("net"));
  show(game.first);
}

const step = (by) => show(byId("ply").valueAsNumber + by);

const side = 640 / Math.max(set.width, set.height, 1);
Object.assign(byId("board"), { width: side * set.width, height: side * set.height });
byId("orientation").textContent = set.chess ? "The first mover is white." : "The planes, laid over each other.";
for (let plane = 0; plane < Math.min(set.planes, mostPlanes); plane++) {
  Object.assign(add(add(byId("planes"), "div", `plane ${plane}`), "canvas"), { width: set.width, height: set.height });
}
for (const each of set.games) add(byId("game"), "option", each.title);

byId("game").addEventListener("change", (event) => choose(event.target.selectedIndex));
byId("ply").addEventListener("input", () => step(0));
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("value").addEventListener("click", (event) => {
  const box = byId("value").getBoundingClientRect();
  show(Math.round(((event.clientX - box.left) / box.width) * (game.positions.length - 1)));
});
document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && !event.target.closest?.("input, select")) step(by);
});
choose(0);
