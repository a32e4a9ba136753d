FROM default
RUN seq 100 >/usr/local/share/numbers
