// Signing this browser in and out.

import { post, token } from "./api.js";
import { byId } from "./dom.js";
import { typed } from "./draft.js";
import { toastError } from "./toast.js";

let changed = () => {};

export const onSignChange = (listener) => (changed = listener);

export async function signIn(code) {
  try {
    token.set((await post("sign-in", { code })).secret);
    changed();
  } catch (error) {
    toastError(error);
  }
}

async function signOut() {
  if (!confirm("Sign this browser out? To sign in again takes a new link.")) return;
  await post("sign-out");
  token.forget();
  typed.keys().forEach(typed.forget);
  changed();
}

byId("sign-out").addEventListener("click", () => signOut().catch(toastError));

// A page on a home screen has no address bar, and on an iPhone it does not share Safari's storage.
byId("link-form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("pasted-link").value.trim().split("code=").at(-1));
  event.target.reset();
});
