const BRIGHT = 160;
const $ = (id) => document.getElementById(id);
const glass = $("screen");
let sending = Promise.resolve();
let audio;

// One at a time, so that a release never overtakes its press.
function send(change) {
  const body = JSON.stringify(change);
  sending = sending.then(() => fetch("board", { method: "POST", body })).catch(() => {});
}

function touch(event) {
  const x = Math.floor((event.offsetX / glass.clientWidth) * 320);
  const y = Math.floor((event.offsetY / glass.clientHeight) * 240);
  send({ finger: [Math.min(Math.max(x, 0), 319), Math.min(Math.max(y, 0), 239)] });
}

glass.onpointerdown = (event) => {
  if (event.button !== 0) return;
  glass.setPointerCapture(event.pointerId);
  touch(event);
};
glass.onpointermove = (event) => glass.hasPointerCapture(event.pointerId) && touch(event);
glass.onpointerup = () => send({ finger: null });
glass.onpointercancel = () => {
  // Slide off any button first: lifting from one would answer.
  send({ finger: [0, 0] });
  send({ finger: null });
};
$("pet").onclick = () => [true, false].forEach((petting) => send({ petting }));
$("click").onclick = () => send({ button: "click" });
$("hold").onclick = () => send({ button: "hold" });
$("usb").onchange = (event) => send({ usb: event.target.checked });
$("sound").onchange = () => (audio ??= new AudioContext());

function play([hertz, ms], index) {
  const tone = new OscillatorNode(audio, { type: "triangle", frequency: hertz });
  const start = audio.currentTime + (index * ms) / 1000;
  tone.connect(new GainNode(audio, { gain: 0.1 })).connect(audio.destination);
  tone.start(start);
  tone.stop(start + ms / 1000);
}

// A dim LED still looks coloured, which a dim pixel does not.
function glow(leds) {
  const channels = [16, 8, 0].map((shift) => (leds >> shift) & 255);
  const peak = Math.max(...channels);
  return peak ? `rgb(${channels.map((level) => (level * 255) / peak)})` : "#0002";
}

function show(board) {
  const style = document.documentElement.style;
  style.setProperty("--leds", glow(board.leds));
  style.setProperty("--pan", `${board.head[0] * 0.6}deg`);
  style.setProperty("--tilt", `${board.head[1] * 0.4}deg`);
  glass.src = `data:image/png;base64,${board.screen}`;
  glass.style.opacity = Math.sqrt(board.light / BRIGHT);
  $("usb").checked = board.usb;
  $("status").textContent = board.running
    ? "Click the screen to touch it."
    : "Shut down. The side button starts it.";
  if ($("sound").checked) board.tones.forEach(play);
}

try {
  for (let version = -1; ; ) {
    const board = await (await fetch(`board?after=${version}`)).json();
    show(board);
    version = board.version;
  }
} catch {
  glass.style.opacity = 0;
  $("status").textContent = "The simulator has stopped. `petbridge device sim` prints a new address.";
}
