FROM base
COPY --chown=alice:staff app/src /named/sub/
COPY --chown=7:8 a.txt /numbers/
COPY --chown=9 a.txt /number
RUN mkdir -p /home/alice/work && chown -R alice:alice /home/alice && touch /setuid && chmod 4755 /setuid
USER alice
WORKDIR /home/alice/work
RUN echo "$(id -u) $(id -g) $HOME" >made-by-alice && ! touch /forbidden 2>/dev/null
COPY a.txt still-roots
USER 77:88
RUN id -u >/tmp/uid && id -g >>/tmp/uid
USER alice
