# "default" is the host's own Debian image. An image of any registry works too.
FROM default
WORKDIR /app
COPY poem.txt .
ENV EXPECTED=3
RUN wc -l poem.txt
