// The service worker. It shows a push, and opens the request or the agent that it tells of.

self.addEventListener("install", () => self.skipWaiting());

self.addEventListener("push", (event) => {
  const { title, body, tag, place, unread } = event.data.json();
  const shown = self.registration.showNotification(title, { body, tag, data: place, icon: "static/icon-192.png" });
  event.waitUntil(Promise.allSettled([shown, navigator.setAppBadge?.(unread)]));
});

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(open(event.notification.data));
});

async function open(place) {
  const { scope } = self.registration;
  const pages = await clients.matchAll({ type: "window", includeUncontrolled: true });
  const page = pages.find(({ url }) => url.split(/[#?]/)[0] === scope);
  if (!page) return clients.openWindow(`${scope}#${place}`);
  page.postMessage({ place });
  return page.focus();
}
