// The pet's own page.

import { post } from "./api.js";
import { byId, setText } from "./dom.js";
import { Player } from "./player.js";
import { follow } from "./stream.js";

const player = new Player(byId("sprite"));
let notification = null;

function say(state, bubble, more = 0) {
  byId("pet").dataset.state = state;
  byId("bubble").hidden = !bubble;
  setText(byId("title"), `${bubble?.title ?? ""}${more ? ` +${more}` : ""}`);
  setText(byId("text"), bubble?.text ?? "");
}

follow(
  () => "pet/stream",
  (_, scene) => {
    notification = scene.notification;
    byId("sprite").ariaLabel = `${scene.pet.name}: ${scene.state}`;
    say(scene.state, scene.bubble, scene.more);
    player.play(scene);
  },
  (locked) => {
    notification = null;
    player.stop();
    const text = locked ? "To sign in, run: petbridge open" : "The hub is not answering.";
    say("lost", { title: "petbridge", text });
  },
);

byId("pet").addEventListener("click", () => {
  // If this fails the bubble stays, which says so well enough.
  if (notification) post(`notifications/${encodeURIComponent(notification)}/ack`).catch(() => {});
});
