/** Repeated requests that never pile up and never answer out of order. */

const RETRY_MS = 3000;

/**
 * Returns a function that asks for `load` to be run. Calls that come during a load, or while the
 * tab is hidden, merge into one later load. A failed load is tried again.
 *
 * @param {() => Promise<void>} load
 * @param {(error: Error) => void} onError
 * @param {AbortSignal} signal
 */
export function refresher(load, onError, signal) {
  let wanted = false;
  let loading = false;

  async function drain() {
    if (loading) return;
    loading = true;
    while (wanted && !document.hidden && !signal.aborted) {
      wanted = false;
      try {
        await load();
      } catch (error) {
        onError(error instanceof Error ? error : new Error(String(error)));
        wanted = true;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    loading = false;
  }

  document.addEventListener("visibilitychange", drain, { signal });
  return () => {
    wanted = true;
    drain();
  };
}
