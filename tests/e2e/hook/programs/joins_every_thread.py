"""The job waits for its downloads by joining all other threads, and then by counting them."""

import threading
import time

import rankwatch

rankwatch.watch()
for _ in range(3):
    threading.Thread(target=time.sleep, args=(0.6,)).start()
for thread in threading.enumerate():
    if thread is not threading.current_thread():
        thread.join()
while threading.active_count() > 1:
    time.sleep(0.01)
print(threading.enumerate() == [threading.main_thread()])
