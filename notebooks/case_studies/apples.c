/* Apples: a tiny Game Boy game. Left and right move the basket, and A makes it run. Three misses end the game.
 *
 *     sdcc -msm83 apples.c && makebin -Z -yN -yn APPLES apples.ihx apples.gb
 *
 * -yN leaves the boot logo out of the header, so the ROM runs in PyBoy and not on the console.
 */
typedef unsigned char byte;

#define AT(address) (*(volatile byte *)(address))
#define JOYPAD AT(0xFF00)
#define LCD_CONTROL AT(0xFF40)
#define SCANLINE AT(0xFF44)
#define SPRITE_PALETTE AT(0xFF48)
enum { RIGHT = 0x01, LEFT = 0x02, A = 0x10 };
enum { LEFTMOST = 8, RIGHTMOST = 160, TOP = 16, FLOOR = 144, LIVES = 3 };

/* At a fixed address, where the env reads it. */
volatile __at(0xC100) struct {
    byte basket, x, y;
    signed char drift;
    byte caught, missed;
} game;
static unsigned chance;

static const byte pictures[3][8] = {
    {0x08, 0x10, 0x7E, 0xFF, 0xFF, 0xFF, 0xFF, 0x7E}, /* An apple, and the two halves of the basket. */
    {0x80, 0x80, 0xFF, 0xAA, 0x55, 0x6A, 0x35, 0x3F},
    {0x01, 0x01, 0xFF, 0xAB, 0x56, 0xAA, 0x54, 0xFC},
};

static void await_frame(void) {
    while (SCANLINE == 144) {}
    while (SCANLINE != 144) {}
}

static byte buttons(void) {
    byte arrows;
    JOYPAD = 0x20;
    arrows = JOYPAD & 15;
    JOYPAD = 0x10;
    return ~(arrows | JOYPAD << 4);
}

static void drop(void) {
    chance = chance * 25173 + 13849;
    game.x = 20 + (chance >> 9);
    game.drift = (byte)(chance >> 4) % 3 - 1;
    game.y = TOP;
}

static void draw(byte sprite, byte picture, byte x, byte y) {
    volatile byte *entry = &AT(0xFE00) + 4 * sprite;
    entry[0] = y, entry[1] = x, entry[2] = picture + 1, entry[3] = 0;
}

static void play_frame(byte held) {
    byte pace = held & A ? 3 : 1;
    chance += held;
    if (held & LEFT && game.basket >= LEFTMOST + pace) game.basket -= pace;
    if (held & RIGHT && game.basket <= RIGHTMOST - pace) game.basket += pace;
    game.x += game.drift, game.y += 2;
    if (game.x <= LEFTMOST || game.x >= RIGHTMOST) game.drift = -game.drift;
    if (game.y < FLOOR) return;
    if ((byte)(game.x - game.basket + 12) <= 24) game.caught++;
    else game.missed++;
    drop();
}

void main(void) {
    byte i;
    await_frame();
    LCD_CONTROL = 0; /* Video memory can be written at any time while the screen is off. */
    for (i = 0; i < 48; i++) AT(0x8010 + i) = pictures[i >> 4][i >> 1 & 7];
    for (i = 0; i < 160; i++) AT(0xFE00 + i) = 0;
    SPRITE_PALETTE = 0xE4, LCD_CONTROL = 0x82;
    game.basket = 84, game.caught = game.missed = 0, chance = 1;
    drop();
    for (;;) {
        await_frame();
        draw(0, 0, game.x, game.y);
        draw(1, 1, game.basket - 4, FLOOR + 4);
        draw(2, 2, game.basket + 4, FLOOR + 4);
        for (i = 0; i < LIVES; i++) draw(3 + i, 0, 10 + 10 * i, i + game.missed < LIVES ? TOP + 2 : 0);
        if (game.missed < LIVES) play_frame(buttons());
    }
}
